"""Where each text of a conversation came from, which `Grounded` parameters and `Guard` go by.

Every run logs its origins, whether or not it has marks. The log is indexed only once something asks.

A hand-off must stay in the same run or session, and must not log what the model hands over as an input or as
the user's text. A replay or a rehearsal must pass each recorded or stand-in result to `log_result`, with
its `marked` and `is_untrusted`. It reads its parent's earlier origins, and adds nothing that others see.
"""
