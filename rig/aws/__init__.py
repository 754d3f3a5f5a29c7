"""AWS accounts and regions, played by moto on loopback."""

from rig.aws.access import ACCOUNT
from rig.aws.account import REGION, Aws, Instance
from rig.aws.endpoint import AwsCall

__all__ = ["ACCOUNT", "REGION", "Aws", "AwsCall", "Instance"]
