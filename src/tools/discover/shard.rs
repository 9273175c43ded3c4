//! The value of a `--shard i/n` option, which divides work between independent processes.

use std::fmt;
use std::str::FromStr;

use crate::error::{Error, ErrorKind};

/// The i-th of n disjoint parts of some work, written `i/n`. The default is `1/1`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Shard {
    index: u64,
    count: u64,
}

impl Shard {
    /// Whether this shard is responsible for `item`, a zero-based index or a hash.
    pub fn contains_item(self, item: u64) -> bool {
        item % self.count == self.index
    }
}

impl Default for Shard {
    fn default() -> Shard {
        Shard { index: 0, count: 1 }
    }
}

impl FromStr for Shard {
    type Err = Error;

    fn from_str(text: &str) -> Result<Shard, Error> {
        let shard = text.split_once('/').and_then(|(index, count)| {
            Some(Shard {
                index: index.parse::<u64>().ok()?.checked_sub(1)?,
                count: count.parse().ok()?,
            })
        });
        (shard.filter(|shard| shard.index < shard.count)).ok_or_else(|| {
            Error::new(
                ErrorKind::InvalidArgument,
                "expected i/n with 1 <= i <= n, such as 2/8",
            )
        })
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index + 1, self.count)
    }
}
