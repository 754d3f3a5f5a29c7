"""A serial console's text, about as long as that of a Linux image with cloud-init."""

_KERNEL = "".join(
    f"[{number / 200:12.6f}] pci 0000:00:{number % 32:02x}.0: reg 0x10: [mem 0xfebf{number:04x}-0xfebf3fff]\r\n"
    for number in range(450)
)
_CLOUD_INIT = "".join(
    f"[{4 + number / 50:12.6f}] cloud-init[1520]: Get:{number} main amd64 Packages [{number * 7} kB]\r\n"
    for number in range(200)
)
_LOGIN = "[  OK  ] Started salt-minion.service - The Salt Minion.\r\n\r\nip-10-0-0-4 login: "


def text(instance_id: str, fingerprint: str | None) -> str:
    """With a fingerprint, the boot script has run, and has printed its line twice."""
    proof = f"[   12.345678] saltgate-fingerprint {instance_id} {fingerprint}\r\n"
    return _KERNEL + _CLOUD_INIT + (proof * 2 + _LOGIN if fingerprint else "")
