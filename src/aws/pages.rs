//! Reading a listing to its end.
//!
//! The SDK's paginators will not do where keys depend on the answer. They take a repeated token for the end,
//! which would make instances look absent, and they leave no place to wait for a rate limit between pages.

use crate::model::{Fallible, Fault};

/// Far beyond any real listing. It ends a run of tokens that never does.
const MAX_PAGES: usize = 2000;

/// `page` takes the action's name and a token, and gives its items and the next token.
pub async fn all_pages<T>(
    action: &str,
    page: impl AsyncFn(&str, Option<String>) -> Fallible<(Vec<T>, Option<String>)>,
) -> Fallible<Vec<T>> {
    let (mut items, mut token) = (Vec::new(), None);
    for _ in 0..MAX_PAGES {
        let (more, next) = page(action, token).await?;
        items.extend(more);
        // An empty page is not the end. Only a missing token is.
        token = next.filter(|token| !token.is_empty());
        if token.is_none() {
            return Ok(items);
        }
    }
    Err(Fault::AwsFailed.because(format!("{action} did not end within {MAX_PAGES} pages")))
}
