from django.apps import AppConfig
from django.contrib.admin import apps as admin_apps
from django.core.signals import request_started
from django.db.backends.signals import connection_created
from django.db.models.signals import post_migrate, pre_migrate

from cybernetics import disk, frozen
from cybernetics.jobs.connections import limit_idle_transactions


class CyberneticsConfig(AppConfig):
    name = "cybernetics"
    default = True

    def ready(self) -> None:
        connection_created.connect(limit_idle_transactions)
        request_started.connect(disk.spend_reserve)
        pre_migrate.connect(frozen.drop_triggers, sender=self)
        post_migrate.connect(frozen.install_triggers, sender=self)


class AdminConfig(admin_apps.SimpleAdminConfig):
    """The admin pages load with the URLs, so that a terminal command does not wait a second for them."""

    default = False
    default_site = "cybernetics.web.admin_site.AdminSite"
