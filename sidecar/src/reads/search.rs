//! Looks for one key: where Java would put it, then where that partition suggests, and then, unless it is certain, everywhere.

use super::{Query, Reader, Share, params::Cursor};
use crate::catalog::answer::{Page, Refusal};

impl Reader {
    pub(super) async fn search(&self, query: &Query<'_>) -> Result<(Page, Share), Refusal> {
        let (params, home) = (&query.call.params, &query.home);
        if home.len() > 1 && params.min_offset.is_some() {
            return Err(Refusal::ambiguous_offset());
        }
        if params.has_cursor() {
            // Only a page with entries has a cursor, so the key has been found.
            let cursor = params.cursor()?;
            let is_away = cursor.partition < query.served.partitions && !home.contains(&cursor.partition);
            let own = if is_away { vec![cursor.partition] } else { home.clone() };
            return self.gather(query, &own, cursor, params.min_offset).await;
        }
        if query.served.placement.is_fixed() {
            return self.first_page(query, home, params.min_offset).await;
        }

        // An offset means something only in the key's own partition, which is not known yet.
        let (mut page, mut share) = self.first_page(query, home, None).await?;
        let (mut hint, mut missed) = (page.hint.take().unwrap_or_default(), Vec::new());
        let (mut left, mut fits_java) = (Vec::from_iter(0..query.served.partitions), hint.fits_java);
        left.retain(|partition| !home.contains(partition));
        while page.entries.is_empty() {
            let suggested = hint.partitions.iter().find(|partition| left.contains(partition));
            let Some(next) = suggested.or(left.first().filter(|_| !hint.is_certain)).copied() else { break };
            left.retain(|partition| *partition != next);
            missed.append(&mut page.positions);
            (page, share) = self.first_page(query, &[next], None).await?;
            if let Some(own) = page.hint.take().filter(|_| !hint.is_certain) {
                fits_java &= own.fits_java;
                hint = own;
            }
        }
        if page.entries.is_empty() {
            page.positions.splice(..0, missed);
        }

        let Some(least) = params.min_offset else { return Ok((page, share)) };
        let own =
            page.entries.first().map_or(home.first().copied().filter(|_| fits_java), |entry| entry.partition);
        let own = own.ok_or_else(Refusal::ambiguous_offset)?;
        if page.positions.iter().any(|position| position.partition == own && position.offset >= least) {
            return Ok((page, share));
        }
        drop(share);
        self.first_page(query, &[own], Some(least)).await
    }

    /// It is empty only if these partitions lack the key.
    async fn first_page(
        &self,
        query: &Query<'_>,
        partitions: &[u32],
        min_offset: Option<i64>,
    ) -> Result<(Page, Share), Refusal> {
        let mut cursor = Cursor::default();
        loop {
            let (page, share) = self.gather(query, partitions, cursor, min_offset).await?;
            match page.next.as_deref().filter(|_| page.entries.is_empty()) {
                Some(next) => {
                    cursor = Cursor::decode(next).ok_or_else(|| {
                        Refusal::unavailable("a pod has given a cursor that this one cannot read")
                    })?;
                }
                None => return Ok((page, share)),
            }
        }
    }
}
