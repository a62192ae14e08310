from pydantic import BaseModel

from perdure import Agent, Steps, strategy


class ParcelReceived(BaseModel):
    code: str


@strategy
async def track(steps: Steps, text: str) -> str:
    await steps.ask("A photo?")
    return (await steps.wait_for(ParcelReceived, timeout=86_400)).code


def test_a_run_says_what_it_waits_for_and_takes_that_signal_once(cli, id, tmp_path):
    cli.use(Agent("returns", strategy=track))
    (photo := tmp_path / "box.png").write_bytes(b"photo")
    cli("run", "returns", "A7", "--id", id)
    waiting = cli("reply", id, "Here", "--attachment", photo)
    assert waiting.code == 3 and f"perdure signal {id} ParcelReceived" in waiting.out
    shown = cli("show", id, "--transcript").out
    assert "ParcelReceived, until " in shown and "[box.png, image/png]" in shown
    wrong = cli("signal", id, "ParcelReceived", "{}")
    assert wrong.code == 2 and "code: Field required" in wrong.err
    assert "It has: ParcelReceived" in cli("signal", id, "Lost", "{}").err
    sent = cli("signal", id, "parcel_received", '{"code": "X1"}', "--id", "1")
    assert sent.code == 0 and "X1" in sent.out
    repeat = cli("signal", id, "ParcelReceived", '{"code": "X1"}', "--id", "1")
    assert repeat.code == 0 and "already has" in repeat.err
