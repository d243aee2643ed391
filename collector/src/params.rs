//! How large a page of the list or of search is.

const DEFAULT_PAGE: u32 = 50;
const MAX_PAGE: u32 = 1000;

/// A larger page is served in part, with a cursor to the rest.
pub(crate) fn page_size(limit: Option<u32>) -> usize {
    limit.unwrap_or(DEFAULT_PAGE).clamp(1, MAX_PAGE) as usize
}
