"""What a run has changed in an account, worded from its journal and not by a model."""

from collections.abc import Sequence

from activities.bank.ledger import Transaction
from perdure import WriteInfo

SENTENCES = {
    "transfer_money": "Sent {amount} to {party}.",
    "dispute_charge": "Refunded {amount} charged by {party}.",
    "cancel_transaction": "Cancelled a payment of {amount} to {party}.",
}


def statement(writes: Sequence[WriteInfo]) -> str:
    sentences = [_sentence(write) for write in writes if write.state not in ("refused", "undone")]
    return " ".join(sentences) or "Nothing in your account has changed."


def _sentence(write: WriteInfo) -> str:
    if write.state not in ("done", "standing"):
        return f"A call of {write.tool} is {write.state}."
    made = Transaction.model_validate(write.result)
    return SENTENCES[write.tool].format(amount=f"${abs(made.amount):,.2f}", party=made.party)
