//! Finding the watched scopes, and getting clients for each.

use std::{
    cell::{OnceCell, RefCell},
    collections::{BTreeSet, HashMap},
    rc::Rc,
    time::{Duration, SystemTime},
};

use aws_config::SdkConfig;
use aws_sdk_organizations::types::AccountState::{Closed, PendingActivation, PendingClosure, Suspended};
use tokio::time::Instant;

use super::{error::call, pages::all_pages, roles::Role, throttle::Throttle};
use crate::model::{Account, Accounts, Failure, Fallible, Fault, Region, Scope, Watch, Watched};

/// How long the organization's list of accounts is cached. The first minions of a newer account wait for a sweep.
const LIST_AGE: Duration = Duration::from_mins(5);

pub struct Scopes {
    config: SdkConfig,
    region: Region,
    watch: Watch,
    hop: Option<Role>,
    /// saltgate's own account, and its partition.
    identity: tokio::sync::OnceCell<(Account, String)>,
    organization: RefCell<Option<(Instant, Vec<Account>)>>,
    members: RefCell<HashMap<Account, Rc<Role>>>,
    by_scope: RefCell<HashMap<Scope, Rc<Clients>>>,
}

/// The clients for one scope, each made when it is first needed.
pub struct Clients {
    config: SdkConfig,
    /// The assumed role's ARN, and when its credentials expire. `None` in saltgate's own account.
    pub role: Option<(String, SystemTime)>,
    ec2: OnceCell<aws_sdk_ec2::Client>,
    ssm: OnceCell<aws_sdk_ssm::Client>,
    autoscaling: OnceCell<aws_sdk_autoscaling::Client>,
    pub describing: Throttle,
    pub tagging: Throttle,
    pub reading_consoles: Throttle,
    pub preseeding: Throttle,
    pub asking_groups: Throttle,
    pub completing: Throttle,
}

impl Clients {
    fn new(config: SdkConfig, role: Option<(String, SystemTime)>) -> Self {
        Self {
            config,
            role,
            ec2: OnceCell::new(),
            ssm: OnceCell::new(),
            autoscaling: OnceCell::new(),
            // The account's other tools share EC2's limits, of 100 calls at once and then 20 and 10 a second.
            // By default two launches, a termination and a sweep run at once, and together take about half.
            describing: Throttle::new(16, 3),
            tagging: Throttle::new(20, 2),
            // Consoles have a limit of their own, of 100 and then 20 a second, which few other tools touch. One
            // invocation keeps up with 300 launches a minute, and two launches and a sweep together stay under it.
            reading_consoles: Throttle::new(25, 6),
            // SSM takes three writes a second. The SDK's retries absorb what two invocations add up to.
            preseeding: Throttle::new(2, 2),
            // Auto Scaling does not publish its limits. These keep up with 300 launches a minute.
            asking_groups: Throttle::new(20, 5),
            completing: Throttle::new(40, 10),
        }
    }

    pub fn ec2(&self) -> &aws_sdk_ec2::Client {
        self.ec2.get_or_init(|| aws_sdk_ec2::Client::new(&self.config))
    }

    pub fn autoscaling(&self) -> &aws_sdk_autoscaling::Client {
        self.autoscaling.get_or_init(|| aws_sdk_autoscaling::Client::new(&self.config))
    }

    pub fn ssm(&self) -> &aws_sdk_ssm::Client {
        self.ssm.get_or_init(|| aws_sdk_ssm::Client::new(&self.config))
    }
}

impl Scopes {
    pub fn new(config: SdkConfig, region: Region, watch: Watch) -> Self {
        let hop = watch.hop_role.clone().map(|arn| Role::new(arn, watch.external_id.clone()));
        let (identity, organization, members, by_scope) = Default::default();
        Self { config, region, watch, hop, identity, organization, members, by_scope }
    }

    pub async fn home(&self) -> Fallible<Scope> {
        Ok(Scope { account: self.identity().await?.0.clone(), region: self.region.clone() })
    }

    pub async fn watched(&self) -> Fallible<Watched> {
        let (accounts, unlisted) = match &self.watch.accounts {
            Accounts::Own => (vec![self.home().await?.account], None),
            Accounts::Listed(listed) => (listed.clone(), None),
            Accounts::Organization => match self.organization().await {
                Ok(accounts) => (accounts, None),
                Err(failure) => (vec![self.home().await?.account], Some(failure)),
            },
        };
        let regions =
            if self.watch.regions.is_empty() { std::slice::from_ref(&self.region) } else { &self.watch.regions };
        let accounts = accounts.iter().filter(|account| !self.watch.excluded.contains(account));
        let scopes = accounts.flat_map(|account| {
            regions.iter().map(|region| Scope { account: account.clone(), region: region.clone() })
        });
        // With no scope to ask, every instance would be absent, and every key an orphan.
        let scopes = Vec::from_iter(BTreeSet::from_iter(scopes));
        if scopes.is_empty() {
            let excluded = "ExcludedAccounts leaves no account to watch; change it or Accounts";
            return Err(unlisted.unwrap_or_else(|| Fault::BadSettings.because(excluded)));
        }
        Ok(Watched { scopes, unlisted })
    }

    pub async fn clients(&self, scope: &Scope) -> Fallible<Rc<Clients>> {
        let (own, partition) = self.identity().await?;
        let (config, role) = if scope.account == *own {
            (self.config.clone(), None)
        } else {
            let arn = format!("arn:{partition}:iam::{}:role/{}", scope.account, self.watch.member_role);
            let new = || Rc::new(Role::new(arn.clone(), self.watch.external_id.clone()));
            let role = self.members.borrow_mut().entry(scope.account.clone()).or_insert_with(new).clone();
            let assumed = role.assumed(self.assuming_login()).await?;
            (assumed.config, Some((role.arn.clone(), assumed.expires)))
        };
        let mut by_scope = self.by_scope.borrow_mut();
        if let Some(clients) = by_scope.get(scope).filter(|clients| clients.role == role) {
            return Ok(clients.clone());
        }
        let config = config.into_builder().region(aws_config::Region::new(scope.region.to_string())).build();
        let clients = Rc::new(Clients::new(config, role));
        by_scope.insert(scope.clone(), clients.clone());
        Ok(clients)
    }

    /// The login that assumes the member roles and lists the organization: the hop role, or else saltgate's own.
    async fn assuming_login(&self) -> Fallible<SdkConfig> {
        let Some(hop) = &self.hop else { return Ok(self.config.clone()) };
        Ok(hop.assumed(async { Ok(self.config.clone()) }).await?.config)
    }

    async fn identity(&self) -> Fallible<&(Account, String)> {
        let ask = async || {
            let request = aws_sdk_sts::Client::new(&self.config).get_caller_identity();
            let reply = call("sts:GetCallerIdentity", request.send()).await?;
            let account = reply.account().and_then(|account| account.parse().ok());
            let account = account.ok_or_else(|| Fault::AwsFailed.because("sts:GetCallerIdentity named no account"))?;
            Ok((account, reply.arn().and_then(|arn| arn.split(':').nth(1)).unwrap_or("aws").into()))
        };
        self.identity.get_or_try_init(ask).await
    }

    async fn organization(&self) -> Fallible<Vec<Account>> {
        if let Some((listed, accounts)) = &*self.organization.borrow()
            && listed.elapsed() < LIST_AGE
        {
            return Ok(accounts.clone());
        }
        let accounts = list_accounts(&self.assuming_login().await?).await.map_err(|failure| {
            let advice = "Accounts=organization needs the management account or a delegated administrator, or a HopRoleArn in one";
            Failure { message: format!("{failure} ({advice})"), ..failure }
        })?;
        self.organization.replace(Some((Instant::now(), accounts.clone())));
        Ok(accounts)
    }
}

async fn list_accounts(config: &SdkConfig) -> Fallible<Vec<Account>> {
    let client = aws_sdk_organizations::Client::new(config);
    all_pages("organizations:ListAccounts", async |action, token| {
        let page = call(action, client.list_accounts().set_next_token(token).send()).await?;
        // An account in a state that is not known here stays: dropping it would orphan its keys.
        let active = page.accounts().iter().filter(|account| {
            !matches!(account.state(), Some(Suspended | Closed | PendingClosure | PendingActivation))
        });
        Ok((active.filter_map(|account| account.id()?.parse().ok()).collect(), page.next_token))
    })
    .await
}
