"""Real Salt and a stand-in AWS on loopback, shared by the demo and the tests."""
