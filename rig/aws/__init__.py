"""One AWS account, played by moto on loopback."""

from rig.aws.account import ACCOUNT, REGION, Aws, Instance
from rig.aws.endpoint import AwsCall

__all__ = ["ACCOUNT", "REGION", "Aws", "AwsCall", "Instance"]
