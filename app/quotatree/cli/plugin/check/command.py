"""Has the apply of the files rehearsed, and says why if there can be no verdict."""

import argparse

from quotatree.cli.plugin.asking import NoAnswerError
from quotatree.cli.plugin.check import files, shapes
from quotatree.cli.plugin.check.organisation import CannotTellError
from quotatree.cli.plugin.check.planning import plan_for
from quotatree.cli.plugin.check.rehearsal import Rehearsal
from quotatree.cli.plugin.check.sources import Source
from quotatree.cli.plugin.check.targets import Plan
from quotatree.cli.plugin.inventory import Inventory, MissingRightError
from quotatree.cli.plugin.kubectl import Kubectl
from quotatree.cli.plugin.view import UserView
from quotatree.cluster.errors import SetupError
from quotatree.core import Json


def report(
    kubectl: Kubectl, found: list[Source], args: argparse.Namespace, namespace: str | None
) -> Json:
    view = UserView(kubectl)
    inventory = Inventory(kubectl, view.rules)
    from_helm = any(source.templates for source in found) if args.helm is None else args.helm
    read = files.manifests_in(kubectl, inventory, found, namespace, from_helm=from_helm)
    for manifest in read.manifests:
        shapes.require_valid(manifest)
    plan = plan_for(kubectl, inventory, read, args.argocd, forces_conflicts=args.force_conflicts)
    return _verdict(view, plan)


def _verdict(view: UserView, plan: Plan) -> Json:
    try:
        return Rehearsal(view, plan).verdict()
    except (CannotTellError, MissingRightError, NoAnswerError) as error:
        raise SetupError(f"cannot tell: {error}") from error
    except (TypeError, ValueError, LookupError, AttributeError) as error:
        # Only a manifest that the server has not validated can get this far.
        unchecked = [
            t.manifest.cited for t in plan.applied if t.manifest.is_custom or not t.dry_run.stored
        ]
        if not unchecked:
            raise
        raise SetupError(
            f"a field is missing or mistyped in {' or '.join(unchecked[:5])}: {error}"
        ) from error
