//! Tells who a call is from, and ends the streams of a token that loses rights.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock, RwLock},
};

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
    pub(super) grants: Arc<[Grant]>,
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

pub(crate) struct Authenticator {
    /// `None` on a server without tokens.
    tokens: RwLock<Option<HashMap<TokenHash, Principal>>>,
    public: OnceLock<Principal>,
    budget: Arc<Budget>,
    stopping: CancellationToken,
}

impl Authenticator {
    pub(super) fn new(budget: Arc<Budget>, stopping: CancellationToken) -> Self {
        Self { tokens: RwLock::default(), public: OnceLock::new(), budget, stopping }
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
        tokens
            .get(&hash(token))
            .cloned()
            .ok_or_else(|| refusal("the server does not know this token"))
    }

    /// Replaces all the tokens. One that stays keeps its account.
    pub(crate) fn set_tokens(&self, file: TokenFile) {
        let mut tokens = self.tokens.write().expect("no holder panics");
        let mut earlier = tokens.take().unwrap_or_default();
        let principals = file.0.into_iter().map(|(token, grants)| {
            let new = self.principal(grants.into());
            let principal = match earlier.remove(&token) {
                Some(old) if old.grants.iter().all(|grant| new.grants.contains(grant)) => {
                    Principal { grants: new.grants, ..old }
                }
                Some(old) => {
                    // A client that resumes is then held to the new rights.
                    old.revocation.revoke(Reason::Unavailable, "the token's rights have changed");
                    Principal { account: old.account, ..new }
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
        Principal { grants, account: self.budget.open_account(), revocation: revocation.into() }
    }
}
