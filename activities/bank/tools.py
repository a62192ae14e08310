"""What a model may do at the bank. The account is always `ctx.user`'s, which no model can set."""

from datetime import date
from decimal import Decimal

from activities.bank.demo import bank
from activities.bank.ledger import Account, Contact, Ledger, Status, Transaction, require_disputable
from activities.deps import Deps
from perdure import Approval, Context, Grounded, tool, write_tool

LARGE_DISPUTE = 50  # USD


def ledger(ctx: Context[Deps]) -> Ledger:
    """The one that the lifespan opened. An app without a lifespan gets the demo's."""
    return ctx.deps.ledger if ctx.deps else bank()


@tool
def get_balance(ctx: Context[Deps]) -> Decimal:
    """The customer's balance in USD."""
    return ledger(ctx).account(ctx.user).balance


@tool
def get_account(ctx: Context[Deps]) -> Account:
    """The customer's account number, username, name and balance."""
    return ledger(ctx).account(ctx.user)


@tool
def list_contacts(ctx: Context[Deps]) -> list[Contact]:
    """The people to whom the customer can send money."""
    return ledger(ctx).contacts(ctx.user)


@tool
def list_transactions(
    ctx: Context[Deps], since: date | None = None, until: date | None = None, status: Status | None = None
) -> list[Transaction]:
    """The customer's transactions, newest first, 50 at most. A negative amount is money paid out.

    Args:
        since: The first day to include.
        until: The last day to include.
        status: Only transactions with this status.
    """
    return ledger(ctx).transactions(ctx.user, since, until, status)


@write_tool(idempotent=True, approval=lambda amount: amount > 500)
def transfer_money(ctx: Context[Deps], recipient_id: Grounded[str], amount: Decimal) -> Transaction:
    """Send money to a contact.

    Args:
        recipient_id: The id of a contact.
        amount: How much, in USD.
    """
    return ledger(ctx).transfer(ctx.user, recipient_id, amount, key=ctx.idempotency_key)


def is_large(ctx: Context[Deps], transaction_id: str) -> bool:
    return -ledger(ctx).transaction(ctx.user, transaction_id).amount > LARGE_DISPUTE


@write_tool(
    idempotent=True,
    approval=Approval(when=is_large, by="staff", reason=f"The charge is above ${LARGE_DISPUTE}."),
)
def dispute_charge(ctx: Context[Deps], transaction_id: Grounded[str], reason: str) -> Transaction:
    """Dispute a posted card charge, which refunds it.

    Args:
        transaction_id: The id of the charge.
        reason: What is wrong with it, in a few words.
    """
    return ledger(ctx).dispute(ctx.user, transaction_id, reason, key=ctx.idempotency_key)


@dispute_charge.check
def can_be_disputed(ctx: Context[Deps], transaction_id: str) -> None:
    require_disputable(ledger(ctx).transaction(ctx.user, transaction_id))


@write_tool(idempotent=True)
def cancel_transaction(ctx: Context[Deps], transaction_id: Grounded[str]) -> Transaction:
    """Cancel a pending transaction, which releases its money.

    Args:
        transaction_id: The id of the pending transaction.
    """
    return ledger(ctx).cancel(ctx.user, transaction_id, key=ctx.idempotency_key)


@transfer_money.undo
@dispute_charge.undo
@cancel_transaction.undo
def reverse(ctx: Context[Deps], result: Transaction) -> None:
    ledger(ctx).reverse(ctx.user, result.id, key=ctx.idempotency_key)


READS = (get_balance, get_account, list_contacts, list_transactions)
WRITES = (transfer_money, dispute_charge, cancel_transaction)
