"""Perdure in a Temporal application. A sandboxed workflow may import this package."""

from temporalio import workflow

with workflow.unsafe.imports_passed_through():
    from perdure.temporal.child import run_agent
    from perdure.temporal.plugin import PerdurePlugin
    from perdure.temporal.tools import activity_tool, workflow_tool

__all__ = ["PerdurePlugin", "activity_tool", "run_agent", "workflow_tool"]
