"""What saltgate is compared with. None of this runs in the rig's own process."""
