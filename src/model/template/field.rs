//! The placeholders.

use std::{borrow::Cow, fmt};

use crate::model::Instance;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Field {
    InstanceId,
    InstanceHex,
    PrivateDns,
    PrivateHost,
    PrivateIp,
    PrivateIpDashed,
    PublicDns,
    Account,
    Region,
    Zone,
    Tag(String),
}

impl Field {
    /// Every field but a tag, with its name.
    pub const NAMED: [(&str, Self); 10] = [
        ("instance_id", Self::InstanceId),
        ("instance_hex", Self::InstanceHex),
        ("private_dns", Self::PrivateDns),
        ("private_host", Self::PrivateHost),
        ("private_ip", Self::PrivateIp),
        ("private_ip_dashed", Self::PrivateIpDashed),
        ("public_dns", Self::PublicDns),
        ("account", Self::Account),
        ("az", Self::Zone),
        ("region", Self::Region),
    ];

    pub(super) fn named(name: &str) -> Option<Self> {
        match name.trim().strip_prefix("tag:").map(str::trim) {
            Some(key) => (!key.is_empty()).then(|| Self::Tag(key.into())),
            None => Self::NAMED.into_iter().find(|named| named.0 == name.trim()).map(|named| named.1),
        }
    }

    pub(super) fn is_instance_id(&self) -> bool {
        matches!(self, Self::InstanceId | Self::InstanceHex)
    }

    /// Whether it can tell one instance from its neighbours.
    pub fn identifies(&self) -> bool {
        !matches!(self, Self::Account | Self::Region | Self::Zone)
    }

    /// A regular expression, without groups, for every value that the field can have. A `#`, which
    /// no minion id has, may stand for an instance id's digits.
    pub(super) fn shape(&self) -> &'static str {
        match self {
            Self::InstanceId => "i-(?:[0-9a-f]{17}|[0-9a-f]{8}|#)",
            Self::InstanceHex => "[0-9a-f]{17}|[0-9a-f]{8}|#",
            // EC2 names a host after its address or its id, whatever domain the VPC hands out.
            Self::PrivateDns => r"(?:ip(?:-[0-9]{1,3}){4}|i-[0-9a-f]{8,17})\.[a-z0-9.-]+",
            Self::PrivateHost => "ip(?:-[0-9]{1,3}){4}|i-[0-9a-f]{8,17}",
            Self::PrivateIp => r"[0-9]{1,3}(?:\.[0-9]{1,3}){3}",
            Self::PrivateIpDashed => "[0-9]{1,3}(?:-[0-9]{1,3}){3}",
            Self::PublicDns => r"ec2(?:-[0-9]{1,3}){4}\.[a-z0-9.-]+",
            Self::Account => "[0-9]{12}",
            Self::Region => "[a-z]+(?:-[a-z]+)+-[0-9]+",
            Self::Zone => "[a-z]+(?:-[a-z]+)+-[0-9][a-z0-9-]+",
            Self::Tag(_) => "[A-Za-z0-9._-]+",
        }
    }

    pub(super) fn example(&self) -> &'static str {
        match self {
            Self::InstanceId => "i-0abc123def4567890",
            Self::InstanceHex => "0abc123def4567890",
            Self::PrivateDns => "ip-10-0-0-5.ec2.internal",
            Self::PrivateHost => "ip-10-0-0-5",
            Self::PrivateIp => "10.0.0.5",
            Self::PrivateIpDashed => "10-0-0-5",
            Self::PublicDns => "ec2-203-0-113-5.compute-1.amazonaws.com",
            Self::Account => "111122223333",
            Self::Region => "us-east-1",
            Self::Zone => "us-east-1a",
            Self::Tag(_) => "x",
        }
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
            _ => Self::NAMED.iter().filter(|named| named.1 == *self).try_for_each(|named| write!(f, "{{{}}}", named.0)),
        }
    }
}
