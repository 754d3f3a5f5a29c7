//! The master's VPC, and a way into it for the functions.

use aws_sdk_ec2::{
    Client,
    types::{Filter, IpPermission, Route, RouteState, RouteTable, UserIdGroupPair, VpcEndpoint},
};

use super::{Caller, call, unless};
use crate::model::Fallible;

#[derive(Clone, Debug)]
pub struct MasterNetwork {
    pub instance: String,
    pub vpc: String,
    /// The master's own.
    pub subnet: String,
    /// One of the master's own.
    pub security_group: String,
    pub subnets: Vec<Subnet>,
    /// The VPC has endpoints for EC2, SSM and STS.
    pub has_endpoints: bool,
}

#[derive(Clone, Debug)]
pub struct Subnet {
    pub id: String,
    pub zone: String,
    /// It has a default route that works without a public address, which a function never has.
    pub has_nat: bool,
}

impl Caller {
    fn ec2(&self) -> Client {
        Client::new(&self.config)
    }

    /// Of the one live instance that an EC2 filter finds, such as `instance-id`.
    pub async fn network_of(&self, name: &str, value: &str) -> Fallible<Option<MasterNetwork>> {
        let request = self.ec2().describe_instances().filters(filter(name, value));
        let reservations = call("ec2:DescribeInstances", request.into_paginator().items().send().try_collect()).await?;
        let places = reservations.iter().flat_map(|one| one.instances()).filter_map(|instance| {
            let group = instance.security_groups().iter().filter_map(|group| group.group_id()).min()?;
            Some([instance.instance_id()?, instance.vpc_id()?, instance.subnet_id()?, group].map(String::from))
        });
        let Ok([[instance, vpc, subnet, security_group]]) = <[_; 1]>::try_from(Vec::from_iter(places)) else {
            return Ok(None);
        };
        let (subnets, has_endpoints) = tokio::try_join!(self.subnets(&vpc), self.has_endpoints(&vpc))?;
        Ok(Some(MasterNetwork { instance, vpc, subnet, security_group, subnets, has_endpoints }))
    }

    async fn subnets(&self, vpc: &str) -> Fallible<Vec<Subnet>> {
        let subnets = self.ec2().describe_subnets().filters(filter("vpc-id", vpc)).into_paginator().items();
        let tables = self.ec2().describe_route_tables().filters(filter("vpc-id", vpc)).into_paginator().items();
        let subnets = call("ec2:DescribeSubnets", subnets.send().try_collect()).await?;
        let tables = call("ec2:DescribeRouteTables", tables.send().try_collect()).await?;
        let subnets = subnets.into_iter().filter_map(|subnet| {
            let (id, zone) = subnet.subnet_id.zip(subnet.availability_zone)?;
            Some(Subnet { has_nat: routes_of(&id, &tables).iter().any(is_nat), id, zone })
        });
        Ok(subnets.collect())
    }

    async fn has_endpoints(&self, vpc: &str) -> Fallible<bool> {
        let request = self.ec2().describe_vpc_endpoints().filters(filter("vpc-id", vpc)).into_paginator().items();
        let endpoints = call("ec2:DescribeVpcEndpoints", request.send().try_collect()).await?;
        let serves = |endpoint: &VpcEndpoint, service| {
            endpoint.private_dns_enabled == Some(true)
                && endpoint.service_name().is_some_and(|name| name.ends_with(service))
        };
        Ok([".ec2", ".ssm", ".sts"].into_iter().all(|service| endpoints.iter().any(|one| serves(one, service))))
    }

    /// The id of the group with this name, if there is one.
    pub async fn security_group(&self, vpc: &str, name: &str) -> Fallible<Option<String>> {
        let request = self.ec2().describe_security_groups().filters(filter("vpc-id", vpc));
        let found = call("ec2:DescribeSecurityGroups", request.filters(filter("group-name", name)).send()).await?;
        Ok(found.security_groups().iter().find_map(|group| group.group_id.clone()))
    }

    /// Returns its id. A new group lets nothing in, and everything out.
    pub async fn create_security_group(&self, vpc: &str, name: &str) -> Fallible<String> {
        let request = self.ec2().create_security_group().vpc_id(vpc).group_name(name);
        let created = call("ec2:CreateSecurityGroup", request.description("The functions of saltgate").send()).await?;
        Ok(created.group_id.unwrap_or_default())
    }

    /// Lets the members of one security group reach a port on those of another.
    pub async fn allow(&self, from: &str, to: &str, port: u16) -> Fallible<()> {
        let source = UserIdGroupPair::builder().group_id(from).description("saltgate to salt-api").build();
        let rule = IpPermission::builder().ip_protocol("tcp").from_port(port.into()).to_port(port.into());
        let request = self.ec2().authorize_security_group_ingress().group_id(to);
        let request = request.ip_permissions(rule.user_id_group_pairs(source).build());
        unless(&["InvalidPermission.Duplicate"], call("ec2:AuthorizeSecurityGroupIngress", request.send()).await)
            .map(drop)
    }
}

fn filter(name: &str, value: &str) -> Filter {
    Filter::builder().name(name).values(value).build()
}

/// A subnet with no table of its own uses the VPC's main one.
fn routes_of<'a>(subnet: &str, tables: &'a [RouteTable]) -> &'a [Route] {
    let own = tables.iter().find(|table| table.associations().iter().any(|one| one.subnet_id() == Some(subnet)));
    let main = || tables.iter().find(|table| table.associations().iter().any(|one| one.main == Some(true)));
    own.or_else(main).map_or(&[], RouteTable::routes)
}

fn is_nat(route: &Route) -> bool {
    route.destination_cidr_block() == Some("0.0.0.0/0")
        && route.state != Some(RouteState::Blackhole)
        && !route.gateway_id().is_some_and(|id| id.starts_with("igw-"))
}
