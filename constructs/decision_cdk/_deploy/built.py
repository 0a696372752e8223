"""A construct that is made by a build, which follows the stack's settings whenever they come."""

from dataclasses import replace

from aws_cdk import aws_codebuild as codebuild
from aws_cdk import aws_iam as iam
from aws_cdk import aws_logs as logs
from constructs import Construct

from decision_cdk._deploy.build import Build
from decision_cdk._deploy.build_settings import BuildSettings
from decision_cdk._deploy.site import BuildSite
from decision_cdk._validation import InvalidProps


class Built(Construct):
    _is_handed_out = False

    @property
    def project(self) -> codebuild.Project:
        self._is_handed_out = True
        return self._build.project

    @property
    def role(self) -> iam.IRole:
        self._is_handed_out = True
        return self._build.role

    @property
    def log_group(self) -> logs.LogGroup:
        return self._build.log_group

    def _new_build(self) -> Build:
        """Add the child "Build", under the settings that the stack has now."""
        raise NotImplementedError

    def _add_build(self) -> None:
        self._build = self._new_build()
        if not (site := BuildSite.of(self)).is_set:
            site.when_set(self._replace_build)

    def _replace_build(self, settings: BuildSettings) -> None:
        if replace(settings, tags={}) == BuildSettings():
            return
        if self._is_handed_out:
            raise InvalidProps(
                f"{self.node.path}: the app has used this build's role or project, which the "
                "stack's BuildSettings would now replace; apply the settings before that line"
            )
        self.node.try_remove_child("Build")
        self._build = self._new_build()
