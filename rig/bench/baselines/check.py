"""The question that both baselines put to EC2."""

import functools
import threading
from datetime import UTC, datetime, timedelta
from typing import Any

import boto3

WINDOW = timedelta(minutes=30)

_lock = threading.Lock()


def is_young(ec2: Any, instance_id: str) -> bool:
    reply = ec2.describe_instances(Filters=[{"Name": "instance-id", "Values": [instance_id]}])
    return any(
        instance["State"]["Name"] == "running" and datetime.now(UTC) - instance["LaunchTime"] < WINDOW
        for reservation in reply["Reservations"]
        for instance in reservation["Instances"]
    )


def shared_client() -> Any:
    """Kept here and not in the runner, so that it outlives each reload of that by Salt."""
    # Threads may share a client, but only one at a time may make one.
    with _lock:
        return _client()


@functools.cache
def _client() -> Any:
    return boto3.client("ec2")
