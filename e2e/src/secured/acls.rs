//! ACLs. They are read from the tables in docs/security.md, so the tests prove what the page says.

use std::fs;

use anyhow::{Context, Result, bail, ensure};
use kafka_protocol::messages::{
    CreateAclsRequest, DeleteAclsRequest, DescribeAclsRequest, create_acls_request::AclCreation,
    delete_acls_request::DeleteAclsFilter,
};

use super::SecuredKafka;
use crate::{
    kafka::wire::{succeeded, text},
    repository, wait_until,
};

const ANY: i8 = 1;
const LITERAL: i8 = 3;
const PREFIXED: i8 = 4;
const ALLOW: i8 = 3;

impl SecuredKafka {
    /// Grants the rows of the table under `heading`. `names` fills in placeholders such as `<app>`,
    /// and a row with any other placeholder is left out.
    pub fn grant_documented(&self, user: &str, heading: &str, names: &[(&str, &str)]) -> Result<()> {
        let page = fs::read_to_string(repository().join("docs/security.md"))?;
        let section = page.lines().skip_while(|line| line.trim_start_matches(['#', ' ']) != heading);
        let rows = section.skip_while(|line| !line.starts_with('|')).take_while(|line| line.starts_with('|'));
        let mut acls = Vec::new();
        for row in rows.skip(2) {
            let row = names.iter().fold(row.replace('`', ""), |row, (from, to)| row.replace(from, to));
            let cells: Vec<_> = row.split('|').map(str::trim).collect();
            let ["", resource, name, operations, ..] = cells[..] else { bail!("{row} is no ACL") };
            for operation in operations.split(", ").filter(|_| !name.contains('<')) {
                acls.push(acl(user, resource, name, operation)?);
            }
        }
        ensure!(!acls.is_empty(), "there is no table under {heading:?}");
        let request = CreateAclsRequest::default().with_creations(acls.clone());
        self.kafka.call(3, &request)?.results.iter().try_for_each(|result| succeeded(result.error_code))?;
        wait_until("the broker to know the ACLs", || {
            let known = self.resources_of(user)?;
            Ok(acls.iter().all(|acl| known.contains(&acl.resource_name.to_string())))
        })
    }

    /// Takes away the user's ACLs on resources of this name, or all of them.
    pub fn revoke(&self, user: &str, name: Option<&str>) -> Result<()> {
        let filter = DeleteAclsFilter::default()
            .with_principal_filter(Some(text(&format!("User:{user}"))))
            .with_resource_name_filter(name.map(text))
            .with_host_filter(None)
            .with_resource_type_filter(ANY)
            .with_pattern_type_filter(ANY)
            .with_operation(ANY)
            .with_permission_type(ANY);
        let response = self.kafka.call(3, &DeleteAclsRequest::default().with_filters(vec![filter]))?;
        ensure!(
            response.filter_results.iter().any(|result| !result.matching_acls.is_empty()),
            "no ACL matched"
        );
        wait_until("the broker to forget the ACLs", || {
            Ok(self.resources_of(user)?.iter().all(|known| name.is_some_and(|name| name != known)))
        })
    }

    fn resources_of(&self, user: &str) -> Result<Vec<String>> {
        let request = DescribeAclsRequest::default()
            .with_principal_filter(Some(text(&format!("User:{user}"))))
            .with_resource_name_filter(None)
            .with_host_filter(None)
            .with_resource_type_filter(ANY)
            .with_pattern_type_filter(ANY)
            .with_operation(ANY)
            .with_permission_type(ANY);
        Ok(self
            .kafka
            .call(3, &request)?
            .resources
            .iter()
            .map(|found| found.resource_name.to_string())
            .collect())
    }
}

fn acl(user: &str, resource: &str, name: &str, operation: &str) -> Result<AclCreation> {
    // Both lists are in the order of the protocol's codes.
    let resources = ["Topic", "Group", "Cluster", "TransactionalId"];
    let operations = [
        "Read",
        "Write",
        "Create",
        "Delete",
        "Alter",
        "Describe",
        "ClusterAction",
        "DescribeConfigs",
        "AlterConfigs",
    ];
    let code = |names: &[&str], first: i8, name: &str| {
        let found = names.iter().zip(first..).find(|(known, _)| **known == name);
        found.map(|(_, code)| code).with_context(|| format!("Kafka's ACLs have no {name:?}"))
    };
    let (name, pattern) = match name.strip_suffix('*') {
        Some(prefix) if !prefix.is_empty() => (prefix, PREFIXED),
        _ => (name, LITERAL),
    };
    Ok(AclCreation::default()
        .with_principal(text(&format!("User:{user}")))
        .with_host(text("*"))
        .with_permission_type(ALLOW)
        .with_resource_type(code(&resources, 2, resource)?)
        .with_resource_name(text(name))
        .with_resource_pattern_type(pattern)
        .with_operation(code(&operations, 3, operation)?))
}
