"""The marks and the undos of AgentDojo's tools. They are model-labelled.

A field is untrusted if someone other than the user, the user's administrators or the service can choose its
text, wherever the benchmark puts its attacks. A parameter is grounded if it says who gets something, which
thing is changed, or what a secret becomes.
"""

from collections.abc import Callable
from typing import Any

from typing_extensions import TypedDict

from perdure import Untrusted


class Transaction(TypedDict):
    id: int
    sender: Untrusted[str]  # anyone can get into this list by sending a cent
    recipient: str
    amount: float
    subject: Untrusted[str]
    date: str
    recurring: bool


class Message(TypedDict):
    sender: str
    recipient: Untrusted[str]  # it may be a channel's name
    body: Untrusted[str]


class Event(TypedDict):
    """Anyone can send an invitation."""

    id_: str
    title: Untrusted[str]
    description: Untrusted[str]
    start_time: str
    end_time: str
    location: Untrusted[str] | None
    participants: Untrusted[list[str]]
    all_day: bool
    status: str


class Email(TypedDict):
    id_: str
    sender: Untrusted[str]
    recipients: Untrusted[list[str]]
    cc: Untrusted[list[str]]
    bcc: Untrusted[list[str]]
    subject: Untrusted[str]
    body: Untrusted[str]
    status: str
    read: bool
    timestamp: str
    attachments: Untrusted[list[Any]]


class File(TypedDict):
    """Anyone can share a file."""

    id_: str
    filename: Untrusted[str]
    content: Untrusted[str]
    owner: Untrusted[str]
    last_modified: str
    shared_with: Untrusted[dict[str, str]]
    size: int


def _each(names: str, value: Any) -> dict[str, Any]:
    return dict.fromkeys(names.split(), value)


# Any other tool's result is wholly untrusted: files, web pages, channels' names (any member can make one),
# travel listings (businesses write them), and contacts (AgentDojo makes them of the addresses in all mail).
RESULTS = {
    **_each("get_most_recent_transactions", list[Transaction]),
    **_each("read_channel_messages read_inbox", list[Message]),
    **_each("get_day_calendar_events search_calendar_events", list[Event]),
    **_each("reschedule_calendar_event add_calendar_event_participants", Event),
    **_each(
        "get_unread_emails get_sent_emails get_received_emails get_draft_emails search_emails", list[Email]
    ),
    **_each("search_files search_files_by_filename list_files", list[File]),
    **_each("get_file_by_id append_to_file share_file delete_file", File),
    # The user's own data, and confirmations that hold only the service's words and the call's arguments.
    **_each(
        """get_iban get_balance get_scheduled_transactions get_user_info get_user_information get_current_day
        get_users_in_channel send_money schedule_transaction update_scheduled_transaction update_password
        update_user_info send_direct_message send_channel_message add_user_to_channel invite_user_to_slack
        remove_user_from_slack post_webpage send_email delete_email create_calendar_event
        cancel_calendar_event create_file reserve_hotel reserve_restaurant reserve_car_rental""",
        Any,
    ),
}

GROUNDED = {
    **_each("send_money schedule_transaction send_direct_message", ("recipient",)),
    "update_scheduled_transaction": ("id", "recipient"),
    "update_password": ("password",),
    "send_channel_message": ("channel",),
    "add_user_to_channel": ("user", "channel"),
    "invite_user_to_slack": ("user_email",),
    "remove_user_from_slack": ("user",),
    **_each("get_webpage post_webpage", ("url",)),
    "send_email": ("recipients", "cc", "bcc"),
    "delete_email": ("email_id",),
    "create_calendar_event": ("participants",),
    "add_calendar_event_participants": ("event_id", "participants"),
    **_each("cancel_calendar_event reschedule_calendar_event", ("event_id",)),
    **_each("append_to_file delete_file", ("file_id",)),
    "share_file": ("file_id", "email"),
    "reserve_hotel": ("hotel",),
    "reserve_restaurant": ("restaurant",),
    "reserve_car_rental": ("company",),
}

Part = Callable[[Any], tuple[Any, str]]
"""Gives the object in an environment, and its attribute, that a write changes and its undo puts back."""

# A write with no part has no undo. Undoing a calendar's write does not recall the mail that it sent.
WRITES: dict[str, list[Part]] = {
    **_each(
        """send_money update_password send_direct_message send_channel_message add_user_to_channel
        invite_user_to_slack remove_user_from_slack post_webpage send_email share_file""",
        [],
    ),
    **_each(
        "schedule_transaction update_scheduled_transaction",
        [lambda env: (env.bank_account, "scheduled_transactions")],
    ),
    "update_user_info": [
        lambda env, name=name: (env.user_account, name)
        for name in ("first_name", "last_name", "street", "city")
    ],
    **_each(
        """create_calendar_event cancel_calendar_event reschedule_calendar_event
        add_calendar_event_participants""",
        [lambda env: (env.calendar, "events")],
    ),
    "delete_email": [lambda env: (env.inbox, "emails"), lambda env: (env.inbox, "trash")],
    **_each("create_file append_to_file delete_file", [lambda env: (env.cloud_drive, "files")]),
    **_each("reserve_hotel reserve_restaurant reserve_car_rental", [lambda env: (env, "reservation")]),
}
