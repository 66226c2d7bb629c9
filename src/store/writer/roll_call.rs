//! After both stores have been out of use, only another instance can know that the table has come
//! back from a backup. So nobody serves from it until the others have seen it.

use std::collections::BTreeSet;

use super::head::Head;

#[derive(Debug)]
pub struct RollCall {
    /// Redis was in use all along, and if it still is, it tells of a backup by itself.
    pub is_optional: bool,
    /// The uptime after which those who are still absent count as dead.
    until: i64,
    /// All that this instance or the table knows of.
    expected: BTreeSet<String>,
    /// The table's revision when this instance came back to it.
    revision: Option<u64>,
}

impl RollCall {
    pub fn new(until: i64, known: Option<&Head>, is_optional: bool) -> Self {
        let expected = known.into_iter().flat_map(|head| head.members.keys().cloned()).collect();
        Self { is_optional, until, expected, revision: None }
    }

    /// Another instance than `me` that has not renewed its lease since, while there is still time.
    pub fn absentee(&mut self, head: &Head, me: &str, uptime: i64) -> Option<String> {
        let since = *self.revision.get_or_insert_with(|| {
            self.expected.extend(head.members.keys().cloned());
            head.revision
        });
        let has_renewed = |id| head.members.get(id).is_some_and(|member| member.renewed > since);
        let mut absent = self.expected.iter().filter(|id| *id != me && !has_renewed(*id));
        absent.next().filter(|_| uptime < self.until).cloned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::store::writer::head::Member;

    fn head(revision: u64, renewals: &[(&str, u64)]) -> Head {
        let member =
            |&(id, renewed): &(&str, u64)| (id.into(), Member { renewed, ..Member::default() });
        Head { revision, members: renewals.iter().map(member).collect(), ..Head::default() }
    }

    #[test]
    fn it_waits_for_those_that_either_it_or_the_backup_knows() {
        let mut call = RollCall::new(700, Some(&head(9, &[("me", 9), ("known", 8)])), false);
        let backup = head(5, &[("me", 4), ("listed", 5)]);
        assert_eq!(call.absentee(&backup, "me", 0).as_deref(), Some("known"));
        let later = head(6, &[("known", 6)]);
        assert_eq!(call.absentee(&later, "me", 100).as_deref(), Some("listed"));
        assert_eq!(call.absentee(&later, "me", 700), None);
        assert_eq!(call.absentee(&head(7, &[("known", 6), ("listed", 7)]), "me", 100), None);
    }
}
