"""A small bank: `ledger` keeps the books, `tools` offers them to a model, `demo` fills them."""
