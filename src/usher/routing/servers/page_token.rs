//! Where a list goes on. It holds no state of a replica, and nothing secret.

use base64::{Engine as _, engine::general_purpose::URL_SAFE_NO_PAD};
use serde::{Deserialize, Serialize};
use usher_allocation::{Cause, Violation};

#[derive(Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct PageToken {
    /// A hash of what was asked, since a place in another list would skip servers in silence.
    pub list: u64,
    pub cluster: String,
    pub destination: u64,
    /// The last server that was sent from there.
    pub after: String,
}

impl PageToken {
    /// An empty text is the start of `list`.
    pub fn read(text: &str, list: u64) -> Result<Self, Violation> {
        let refuse = |rule| Violation::new("pageToken", Cause::Invalid, rule);
        if text.trim().is_empty() {
            return Ok(Self { list, ..Self::default() });
        }
        let json = URL_SAFE_NO_PAD.decode(text.trim()).ok();
        match json.and_then(|json| serde_json::from_slice::<Self>(&json).ok()) {
            None => Err(refuse("must be the nextPageToken of an earlier reply")),
            Some(token) if token.list != list => {
                Err(refuse("belongs to a list with another namespace, selectors or regions"))
            }
            Some(token) => Ok(token),
        }
    }

    pub fn write(&self) -> String {
        URL_SAFE_NO_PAD.encode(serde_json::to_vec(self).unwrap_or_default())
    }
}
