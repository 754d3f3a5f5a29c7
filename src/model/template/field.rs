//! The placeholders.

use std::{borrow::Cow, fmt};

use strum::{EnumIter, IntoEnumIterator};

use crate::model::Instance;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, EnumIter)]
pub enum Field {
    InstanceId,
    InstanceHex,
    PrivateDns,
    PrivateHost,
    PrivateIp,
    PrivateIpDashed,
    PublicDns,
    Account,
    Zone,
    Region,
    Tag(String),
}

pub struct Spec {
    pub name: &'static str,
    pub example: &'static str,
    /// A regular expression, without groups, for every value. A `#` may stand for an instance id's digits.
    pub shape: &'static str,
}

impl Field {
    /// Every field but a tag. Of two whose values begin alike, the longer comes first.
    pub fn all() -> impl Iterator<Item = Self> {
        Self::iter().filter(|field| !matches!(field, Self::Tag(_)))
    }

    pub(super) fn named(name: &str) -> Option<Self> {
        match name.trim().strip_prefix("tag:").map(str::trim) {
            Some(key) => (!key.is_empty()).then(|| Self::Tag(key.into())),
            None => Self::all().find(|field| field.spec().name == name.trim()),
        }
    }

    pub(super) fn is_instance_id(&self) -> bool {
        matches!(self, Self::InstanceId | Self::InstanceHex)
    }

    /// Whether it can tell one instance from its neighbours.
    pub fn identifies(&self) -> bool {
        !matches!(self, Self::Account | Self::Region | Self::Zone)
    }

    pub(super) fn spec(&self) -> Spec {
        let (name, example, shape) = match self {
            Self::InstanceId => ("instance_id", "i-0abc123def4567890", "i-(?:[0-9a-f]{17}|[0-9a-f]{8}|#)"),
            Self::InstanceHex => ("instance_hex", "0abc123def4567890", "[0-9a-f]{17}|[0-9a-f]{8}|#"),
            // EC2 names a host after its address or its id, whatever domain the VPC hands out.
            Self::PrivateDns => {
                ("private_dns", "ip-10-0-0-5.ec2.internal", r"(?:ip(?:-[0-9]{1,3}){4}|i-[0-9a-f]{8,17})\.[a-z0-9.-]+")
            }
            Self::PrivateHost => ("private_host", "ip-10-0-0-5", "ip(?:-[0-9]{1,3}){4}|i-[0-9a-f]{8,17}"),
            Self::PrivateIp => ("private_ip", "10.0.0.5", r"[0-9]{1,3}(?:\.[0-9]{1,3}){3}"),
            Self::PrivateIpDashed => ("private_ip_dashed", "10-0-0-5", "[0-9]{1,3}(?:-[0-9]{1,3}){3}"),
            Self::PublicDns => {
                ("public_dns", "ec2-203-0-113-5.compute-1.amazonaws.com", r"ec2(?:-[0-9]{1,3}){4}\.[a-z0-9.-]+")
            }
            Self::Account => ("account", "111122223333", "[0-9]{12}"),
            Self::Zone => ("az", "us-east-1a", "[a-z]+(?:-[a-z]+)+-[0-9][a-z0-9-]+"),
            Self::Region => ("region", "us-east-1", "[a-z]+(?:-[a-z]+)+-[0-9]+"),
            Self::Tag(_) => ("tag", "x", "[A-Za-z0-9._-]+"),
        };
        Spec { name, example, shape }
    }

    pub fn value<'a>(&self, instance: &'a Instance) -> Option<Cow<'a, str>> {
        let text = match self {
            Self::InstanceId => instance.id.as_str(),
            Self::InstanceHex => instance.id.hex(),
            Self::PrivateDns => instance.private_dns.as_deref()?,
            Self::PrivateHost => instance.private_dns.as_deref()?.split('.').next()?,
            Self::PrivateIp => instance.private_ip.as_deref()?,
            Self::PrivateIpDashed => return Some(instance.private_ip.as_deref()?.replace('.', "-").into()),
            Self::PublicDns => instance.public_dns.as_deref()?,
            Self::Account => instance.scope.account.as_str(),
            Self::Region => instance.scope.region.as_str(),
            Self::Zone => instance.zone.as_deref()?,
            Self::Tag(key) => instance.tag(key)?,
        };
        Some(text.into())
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Tag(key) => write!(f, "{{tag:{key}}}"),
            _ => write!(f, "{{{}}}", self.spec().name),
        }
    }
}
