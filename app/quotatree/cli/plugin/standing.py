"""Explains a refusal that names a namespace.

RBAC refuses a namespace that does not exist just as it does another's. The service tells a lead
which it is, since they could find out by trying to create it.
"""

from typing import NamedTuple

from quotatree.cli.plugin.asking import NoAnswerError, ask
from quotatree.cli.plugin.kubectl import Kubectl
from quotatree.cli.plugin.reply import Reply
from quotatree.core.inquiry import Inquiry
from quotatree.core.text import first_few

_NAMED = 5  # A message names this many namespaces at most.


class Standing(NamedTuple):
    """What the service tells the user about one namespace. With no answer, nothing is known."""

    is_absent: bool = False
    is_hidden: bool = False
    leads: str = ""  # The end of a message, which names the namespaces that the user leads.


def standing_in(kubectl: Kubectl, name: str) -> Standing:
    try:
        answer = ask(kubectl, Inquiry([name], led=True))
    except NoAnswerError:
        return Standing()
    leads = f"; you lead {first_few(answer['led'], _NAMED)}" if answer["led"] else ""
    return Standing(name in answer["absent"], name in answer["forbidden"], leads)


def refusal_of_parent(kubectl: Kubectl, parent: str | None, reply: Reply) -> str:
    """Say why a namespace was not put under this parent."""
    standing = standing_in(kubectl, parent) if parent else Standing()
    if standing.leads and standing.is_absent:
        return f'namespace "{parent}" does not exist{standing.leads}'
    if standing.leads and standing.is_hidden:
        return f'you do not lead "{parent}"{standing.leads} ({reply.message})'
    return reply.message
