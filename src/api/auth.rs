//! Tells who a call is from, and ends the streams of a token that loses rights.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, OnceLock, RwLock},
    time::Duration,
};

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use super::{
    TokenFile,
    tokens::{Grant, Right, TokenHash, hash},
};
use crate::{
    budget::{Account, Budget},
    model::{Error, Pattern, Reason, Result},
};

/// A client: a token or, on a server without tokens, a connection. Cheap to clone.
#[derive(Clone)]
pub(crate) struct Principal {
    pub(crate) name: Arc<str>,
    /// As the call gave it. The table of tokens holds only hashes.
    pub(super) token: Option<Arc<[u8]>>,
    pub(super) grants: Arc<[Grant]>,
    pub(super) new_series: Arc<DailyQuota>,
    pub(super) account: Account,
    pub(super) revocation: Arc<Revocation>,
}

/// Ends a client's streams, when the server stops or the client loses a right.
pub(super) struct Revocation {
    token: CancellationToken,
    cause: OnceLock<Error>,
}

impl Revocation {
    pub(super) async fn wait(&self) -> Error {
        self.token.cancelled().await;
        self.cause.get().cloned().unwrap_or_else(Error::stopping)
    }

    fn revoke(&self, reason: Reason, message: &str) {
        self.cause.set(Error::new(reason, message)).ok();
        self.token.cancel();
    }
}

/// How many series a client may still create by line protocol, where a tag that changes with
/// every line would otherwise make one for each reading.
pub(super) struct DailyQuota {
    limit: usize,
    /// When the first of them was created, and how many have been since.
    used: Mutex<Option<(Instant, usize)>>,
}

impl DailyQuota {
    fn new(limit: usize) -> Arc<Self> {
        Arc::new(Self { limit, used: Mutex::default() })
    }

    pub(super) fn take(&self) -> Result<()> {
        let mut used = self.used.lock().expect("no holder panics");
        used.take_if(|(since, _)| since.elapsed() >= Duration::from_hours(24));
        let (_, count) = used.get_or_insert((Instant::now(), 0));
        if *count == self.limit {
            let message = format!(
                "the client has created its {count} new series for the day (--max-new-series); \
                 does a tag change with every line?"
            );
            return Err(Error::new(Reason::LimitExceeded, message));
        }
        *count += 1;
        Ok(())
    }
}

pub(crate) struct Authenticator {
    /// `None` on a server without tokens.
    tokens: RwLock<Option<HashMap<TokenHash, Principal>>>,
    public: OnceLock<Principal>,
    /// Shared by all the clients of a server without tokens.
    new_series: Arc<DailyQuota>,
    budget: Arc<Budget>,
    stopping: CancellationToken,
}

impl Authenticator {
    pub(super) fn new(
        budget: Arc<Budget>,
        max_new_series: usize,
        stopping: CancellationToken,
    ) -> Self {
        let (tokens, public, new_series) =
            (RwLock::default(), OnceLock::new(), DailyQuota::new(max_new_series));
        Self { tokens, public, new_series, budget, stopping }
    }

    pub(crate) fn has_tokens(&self) -> bool {
        self.tokens.read().expect("no holder panics").is_some()
    }

    /// A new client that may do everything.
    pub(crate) fn anonymous(&self) -> Principal {
        self.principal([(Right::Admin, Pattern::everything())].into())
    }

    /// Stands for all who make the calls that need no token. It has no rights.
    pub(crate) fn public(&self) -> Principal {
        self.public.get_or_init(|| self.principal(Arc::default())).clone()
    }

    /// The holder of `token`, or `anonymous` on a server without tokens.
    pub(crate) fn authenticate(
        &self,
        token: Option<&[u8]>,
        anonymous: &Principal,
    ) -> Result<Principal> {
        let refusal = |message| Error::new(Reason::Unauthenticated, message);
        let tokens = self.tokens.read().expect("no holder panics");
        let Some(tokens) = &*tokens else { return Ok(anonymous.clone()) };
        let token = token.ok_or_else(|| refusal("the server needs a bearer token"))?;
        let known = tokens.get(&hash(token));
        let known = known.ok_or_else(|| refusal("the server does not know this token"))?;
        Ok(Principal { token: Some(token.into()), ..known.clone() })
    }

    /// Replaces all the tokens. One that stays keeps its account.
    pub(crate) fn set_tokens(&self, file: TokenFile) {
        let mut tokens = self.tokens.write().expect("no holder panics");
        let mut earlier = tokens.take().unwrap_or_default();
        let principals = file.0.into_iter().map(|(token, entry)| {
            let new = Principal {
                name: entry.name.unwrap_or(format!("token on line {}", entry.first_line)).into(),
                new_series: DailyQuota::new(self.new_series.limit),
                ..self.principal(entry.grants.into())
            };
            let principal = match earlier.remove(&token) {
                Some(old) if old.grants.iter().all(|grant| new.grants.contains(grant)) => {
                    Principal { name: new.name, grants: new.grants, ..old }
                }
                Some(old) => {
                    // A client that resumes is then held to the new rights.
                    old.revocation.revoke(Reason::Unavailable, "the token's rights have changed");
                    Principal { account: old.account, new_series: old.new_series, ..new }
                }
                None => new,
            };
            (token, principal)
        });
        *tokens = Some(principals.collect());
        for removed in earlier.values() {
            removed.revocation.revoke(Reason::Unauthenticated, "the token was revoked");
        }
    }

    fn principal(&self, grants: Arc<[Grant]>) -> Principal {
        let revocation = Revocation { token: self.stopping.child_token(), cause: OnceLock::new() };
        let (account, new_series) = (self.budget.open_account(), self.new_series.clone());
        Principal {
            name: Arc::default(),
            token: None,
            grants,
            new_series,
            account,
            revocation: revocation.into(),
        }
    }
}
