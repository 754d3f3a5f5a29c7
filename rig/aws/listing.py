"""DescribeInstances' reply, with only the fields that saltgate reads. moto's own takes 8 s for 1,000 instances."""

from collections.abc import Iterable
from typing import Any
from xml.sax.saxutils import escape


def page(instances: Iterable[Any], token: str | None) -> str:
    reservations = "".join(
        f"<item><instancesSet><item>{_instance(one)}</item></instancesSet></item>" for one in instances
    )
    return (
        '<DescribeInstancesResponse xmlns="http://ec2.amazonaws.com/doc/2016-11-15/">'
        f"<reservationSet>{reservations}</reservationSet>{_fields(nextToken=token)}</DescribeInstancesResponse>"
    )


def tags_of(instance: Any) -> dict[str, str]:
    """moto's `get_tags` goes through every tag in the account."""
    return dict(instance.ec2_backend.tags.get(instance.id, {}))


def launch_time(instance: Any) -> str:
    return f"{instance.launch_time:%Y-%m-%dT%H:%M:%S}.000Z"


def public_dns(instance: Any) -> str:
    """An instance that does not run has no public address."""
    return getattr(instance, "public_name", "") if instance.state == "running" else ""


def is_managed(instance: Any) -> bool:
    return getattr(instance, "is_managed", False)


def _instance(one: Any) -> str:
    tags = "".join(f"<item>{_fields(key=key, value=value)}</item>" for key, value in tags_of(one).items())
    profile = one.iam_instance_profile
    return "".join(
        [
            _fields(instanceId=one.id, imageId=one.image_id, vpcId=one.vpc_id, launchTime=launch_time(one)),
            _fields(privateIpAddress=one.private_ip_address, privateDnsName=one.private_dns_name),
            _fields(subnetId=one.subnet_id, dnsName=public_dns(one), instanceLifecycle=one.lifecycle),
            f"<instanceState>{_fields(code=one.state_code, name=one.state)}</instanceState>",
            f"<placement>{_fields(availabilityZone=one.placement.zone)}</placement>",
            f"<iamInstanceProfile>{_fields(arn=profile['Arn'])}</iamInstanceProfile>" if profile else "",
            f"<operator>{_fields(managed='true', principal='eks.amazonaws.com')}</operator>" if is_managed(one) else "",
            _root_volume(one),
            f"<tagSet>{tags}</tagSet>" if tags else "",
        ]
    )


def _root_volume(one: Any) -> str:
    attached = f"{getattr(one, 'root_attached', one.launch_time):%Y-%m-%dT%H:%M:%S}.000Z"
    volume = f"{_fields(deviceName='/dev/xvda')}<ebs>{_fields(attachTime=attached)}</ebs>"
    return f"{_fields(rootDeviceName='/dev/xvda')}<blockDeviceMapping><item>{volume}</item></blockDeviceMapping>"


def _fields(**values: object) -> str:
    return "".join(f"<{name}>{escape(str(value))}</{name}>" for name, value in values.items() if value is not None)
