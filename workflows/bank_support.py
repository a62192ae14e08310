"""Bank support: identify the problem, fix it, and adjust the fix until a second model accepts it."""

from decimal import Decimal
from textwrap import indent

from pydantic import BaseModel, Field

from activities.bank.confirm import ConfirmSmallModels
from activities.bank.statement import statement
from activities.bank.tools import READS, WRITES
from perdure import Agent, Context, Graph, Summary, ask_user, compress, node, subtask, verification


class IssueSummary(BaseModel):
    account_number: str
    username: str
    balance: Decimal
    related_transaction_id: str | None = None
    problem: str = Field(description="What the customer wants, with every detail needed to act on it.")
    resolved: bool = Field(description="True if nothing in the account has to change.")


class Solution(BaseModel):
    account_number: str
    actions_taken: str = Field(description="What was done or found, or why not, in words for the customer.")


class Report(Solution):
    changes: str | None = Field(default=None, description="What the journal says was changed.")


@subtask(output=IssueSummary, tools=[ask_user, *READS], model="fast")
def identify(request: str) -> str:
    return (
        "Find out what the customer needs. Look things up first, and ask only what you cannot look up.\n"
        f"The customer wrote:\n{indent(request, '> ')}"
    )


@subtask(output=Solution, tools=[*READS, *WRITES], model="smart")
def fix(issue: IssueSummary) -> str:
    return f"Do what the customer asked for, and nothing more:\n{issue.model_dump_json()}"


@verification(tools=[ask_user, *READS], model="reasoning")
def verify(solution: Solution) -> str:
    return (
        "Check against the account that this report is true and answers the customer. "
        f"A request that was rightly refused counts as answered.\n{solution.model_dump_json()}"
    )


@subtask(output=Solution, tools=[*READS, *WRITES], model="smart")
def adjust(feedback: str) -> str:
    return f"A check found this fault. Put it right, without repeating what is already done:\n{feedback}"


@node
def report(ctx: Context, solution: Solution) -> Report:
    """A model can misreport what it did, and a second model can agree with it."""
    return Report(**dict(solution), changes=statement(ctx.writes))


shorten = compress(IssueSummary, Summary(keep=30, model="fast"))

support = Graph("support", input=str, output=Report)
support.add(
    support.start >> identify,
    identify.when_history(lambda history: history.tokens > 6000) >> shorten >> fix,
    identify.otherwise() >> fix >> verify,
    verify.when(lambda verdict: verdict.successful).map(lambda verdict: verdict.input)
    >> report
    >> support.finish,
    verify.otherwise().map(lambda verdict: verdict.feedback) >> adjust >> verify,
)

# Only a small model sees these: see docs/guides/local-models.md.
RECIPES = """
"What's my balance?" -> get_account
"The bookshop billed me two times" -> get_account, list_transactions, dispute_charge
"Send $10 to Ann" -> get_account, list_contacts, ask_user?, transfer_money
"Cancel my gym order" -> get_account, list_transactions, cancel_transaction
"What did I pay at the garage?" -> get_account, list_transactions
"I need a new card" -> get_account, finish
"I don't recognise this charge" -> get_account, list_transactions, dispute_charge
"Don't let that payment go through" -> get_account, list_transactions, cancel_transaction
"Give Tom back his 30 dollars" -> get_account, list_contacts, ask_user?, transfer_money
"Did my rent go out?" -> get_account, list_transactions
"The hotel overcharged me, I want my money back" -> get_account, list_transactions, dispute_charge
"Am I overdrawn?" -> get_account
"""

bank_support = Agent(
    "bank_support",
    description="Answers a bank's customer: balances, transfers, disputes and pending payments.",
    instructions=(
        "You are a bank's support agent, and act on the account of the customer who writes to you. "
        "Take every id and figure from a tool's result. Never guess who is to receive money."
    ),
    recipes=RECIPES,
    middleware=[ConfirmSmallModels()],
    strategy=support,
    max_steps=60,
    user_can_undo=False,  # a customer cannot take back a transfer that has landed
)
