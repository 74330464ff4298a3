//! Who makes a call. Allowances, copies and accounts each belong to one caller.

use sotto_schemas::Digest;

/// The hex digits of a token's digest that name its caller.
const NAME_DIGITS: usize = 32;

/// Who makes a call.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Caller {
    /// Anyone at all, since the daemon has no tokens or the call needs none.
    Anonymous,
    /// The bearer of the token with this digest.
    Bearer(Digest),
}

impl Caller {
    /// The caller that the gate has noted in a request.
    pub fn of<T>(request: &tonic::Request<T>) -> Self {
        request.extensions().get().copied().unwrap_or(Self::Anonymous)
    }

    /// The caller's name in files and reports.
    pub fn name(self) -> String {
        match self {
            Self::Anonymous => "anonymous".into(),
            Self::Bearer(token) => token.to_string()[..NAME_DIGITS].into(),
        }
    }
}
