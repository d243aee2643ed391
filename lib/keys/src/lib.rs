//! API keys, what each may do, and the HTTP layer that checks them.
