import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("cybernetics", "0002_release_1_1"),
        ("gate", "0001_initial"),
    ]

    operations = [
        migrations.AddField(
            model_name="environment",
            name="hosts",
            field=models.JSONField(blank=True, default=list, verbose_name="hosts"),
        ),
        migrations.AddField(
            model_name="environment",
            name="setup_network",
            field=models.BooleanField(default=False, verbose_name="the set-up command reaches every public host"),
        ),
        migrations.CreateModel(
            name="Repository",
            fields=[
                ("claim", models.PositiveIntegerField(default=0)),
                ("lease_until", models.DateTimeField(blank=True, null=True)),
                ("stop_requested", models.BooleanField(default=False)),
                (
                    "board",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="repository",
                        serialize=False,
                        to="cybernetics.board",
                    ),
                ),
                ("url", models.TextField()),
                ("branch", models.CharField(max_length=200)),
                (
                    "forge",
                    models.CharField(
                        blank=True, help_text="Empty for plain git, which is only pushed to.", max_length=10
                    ),
                ),
                ("api_url", models.TextField(blank=True)),
                ("encrypted_key", models.TextField(blank=True, editable=False)),
                (
                    "deliver_on",
                    models.CharField(
                        choices=[
                            ("confirm", "When a person confirms the goal here"),
                            ("met", "As soon as the goal is met; merging confirms it"),
                        ],
                        default="confirm",
                        max_length=10,
                    ),
                ),
                ("label", models.CharField(default="cybernetics", max_length=64)),
                ("account", models.CharField(blank=True, help_text="Whose token it is, on the forge.", max_length=150)),
                ("head", models.CharField(blank=True, help_text="The commit that the workspace shows.", max_length=64)),
                ("problem", models.TextField(blank=True, help_text="Why the last look failed.")),
                ("failures", models.PositiveIntegerField(default=0, help_text="Looks in a row that failed.")),
                ("look_at", models.DateTimeField(db_index=True, default=django.utils.timezone.now)),
                (
                    "organisation",
                    models.ForeignKey(
                        editable=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="+",
                        to="cybernetics.organisation",
                    ),
                ),
            ],
            options={
                "verbose_name": "repository",
                "verbose_name_plural": "repositories",
            },
        ),
    ]
