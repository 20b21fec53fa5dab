"""Takes the viewer's forms for corrections."""

from collections.abc import Mapping
from pathlib import Path

from harvest.campaign.corrections import correct
from harvest.campaign.status import open_ledger
from ledger.records import OriginalFinding

_CHANGES = ("label", "to_mode", "mechanism", "counterfactual")


def take_form(state: Path, fields: Mapping[str, list[str]]) -> str:
    """Record the correction that a form asks for, and return what to tell its author."""
    given = {name: values[-1] for name, values in fields.items()}
    kind, subject = given.get("kind", ""), given.get("finding") or given.get("subject")
    if kind == "broken" and "finding" in given:  # the form stands under a finding of the task
        with open_ledger(state.parent) as reader:
            finding = reader.last(OriginalFinding, id=given["finding"])
        subject = finding.task_id if finding else subject
    changes = {name: given[name] for name in _CHANGES if name in given}
    receipt = correct(state.parent, kind, subject, text=given.get("text"), **changes)
    return "\n".join([receipt.summary, *receipt.notices])
