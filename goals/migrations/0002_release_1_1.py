import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import goals.models.routines


class Migration(migrations.Migration):
    dependencies = [
        ("cybernetics", "0002_release_1_1"),
        ("goals", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.AddField(
            model_name="agentrun",
            name="outside",
            field=models.CharField(
                blank=True, db_default="", default="", help_text="If it was not ours.", max_length=64
            ),
        ),
        migrations.AddField(
            model_name="agentrun",
            name="session",
            field=models.TextField(blank=True, db_default="", default="", help_text="An outside agent's name for it."),
        ),
        migrations.AddField(
            model_name="goal",
            name="after",
            field=models.JSONField(blank=True, db_default=[], default=list, verbose_name="comes after"),
        ),
        migrations.AddField(
            model_name="goal",
            name="agent",
            field=models.CharField(blank=True, db_default="", default="", max_length=64, verbose_name="outside agent"),
        ),
        migrations.AddField(
            model_name="goal",
            name="allowed",
            field=models.JSONField(
                blank=True,
                default=dict,
                help_text="What people allowed: `files`, each with its version's id, and lost `tests`.",
            ),
        ),
        migrations.AddField(
            model_name="goal",
            name="auto_confirmed",
            field=models.BooleanField(db_default=False, default=False, help_text="By an admin's standing decision."),
        ),
        migrations.AddField(
            model_name="goal",
            name="awaited",
            field=models.JSONField(
                blank=True, help_text="Those of `after` that hold it back, until none does.", null=True
            ),
        ),
        migrations.AddField(
            model_name="goal",
            name="checks_by_people",
            field=models.JSONField(
                blank=True, db_default=[], default=list, help_text="Those of its checks that a person set or accepted."
            ),
        ),
        migrations.AddField(
            model_name="goal",
            name="conventions",
            field=models.JSONField(blank=True, default=dict, help_text="The project's AGENTS.md before any work."),
        ),
        migrations.AddField(
            model_name="goal",
            name="ignored_harness",
            field=models.CharField(
                blank=True,
                help_text="The installed runner and the like before any work, as a snapshot.",
                max_length=140,
            ),
        ),
        migrations.AddField(
            model_name="goal",
            name="left_to_people",
            field=models.TextField(
                blank=True,
                db_default="",
                default="",
                help_text="Why the board's standing decision does not confirm it.",
            ),
        ),
        migrations.AddField(
            model_name="goal",
            name="may_change",
            field=models.JSONField(blank=True, default=list, verbose_name="tests that may change"),
        ),
        migrations.AddField(
            model_name="goal",
            name="set_up_with",
            field=models.TextField(blank=True, help_text="The set-up command that was last run for it."),
        ),
        migrations.AddField(
            model_name="lineage",
            name="isolates_if_busy",
            field=models.BooleanField(
                db_default=False,
                default=False,
                help_text="Nobody chose, so it is settled once its goal has stopped waiting.",
            ),
        ),
        migrations.AddField(
            model_name="lineage",
            name="material",
            field=models.TextField(
                blank=True, db_default="", default="", help_text="A quotation for task agents alone."
            ),
        ),
        migrations.AddField(
            model_name="lineage",
            name="plan",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="lineages",
                to="goals.proposal",
            ),
        ),
        migrations.AddField(
            model_name="proposal",
            name="decision_reason",
            field=models.TextField(blank=True),
        ),
        migrations.AddField(
            model_name="round",
            name="agent",
            field=models.CharField(blank=True, db_default="", default="", max_length=64, verbose_name="outside agent"),
        ),
        migrations.AddField(
            model_name="round",
            name="harness",
            field=models.JSONField(
                blank=True, help_text="What the lineage has changed of it: see `Harness`.", null=True
            ),
        ),
        migrations.AddField(
            model_name="round",
            name="proof",
            field=models.JSONField(blank=True, help_text="Once it is met: see `Proof`.", null=True),
        ),
        migrations.AddField(
            model_name="round",
            name="refused_hosts",
            field=models.JSONField(blank=True, default=list, help_text="What its commands tried to reach, in vain."),
        ),
        migrations.AddField(
            model_name="round",
            name="resume_at",
            field=models.DateTimeField(blank=True, help_text="When to ask a provider that was out again.", null=True),
        ),
        migrations.AddField(
            model_name="workspacechange",
            name="lost",
            field=models.JSONField(
                blank=True, help_text="The files of `current` that it deleted or replaced.", null=True
            ),
        ),
        migrations.AlterField(
            model_name="proposal",
            name="goal",
            field=models.ForeignKey(
                blank=True,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="proposals",
                to="goals.goal",
            ),
        ),
        migrations.AlterField(
            model_name="round",
            name="after",
            field=models.CharField(
                blank=True, help_text="The files that its checks and verdict are about.", max_length=140
            ),
        ),
        migrations.AlterField(
            model_name="round",
            name="kind",
            field=models.CharField(
                choices=[
                    ("work", "Work"),
                    ("recheck", "Measures again"),
                    ("resolve", "Resolves a conflict"),
                    ("catch-up", "Takes in others’ work"),
                ],
                default="work",
                max_length=10,
            ),
        ),
        migrations.AlterField(
            model_name="round",
            name="stage",
            field=models.CharField(
                choices=[
                    ("prepare", "Preparing"),
                    ("task", "Working"),
                    ("checks", "Running the checks"),
                    ("verify", "Verifying"),
                    ("prove", "Testing the proof"),
                    ("triage", "Sorting what is left"),
                ],
                default="prepare",
                max_length=10,
            ),
        ),
        migrations.AlterField(
            model_name="round",
            name="state",
            field=models.CharField(
                choices=[
                    ("blocked", "Waits for its turn"),
                    ("queued", "Queued"),
                    ("running", "Running"),
                    ("waiting", "Waiting"),
                    ("suspended", "Suspended"),
                    ("settled", "Settled"),
                ],
                default="blocked",
                max_length=10,
                verbose_name="state",
            ),
        ),
        migrations.AlterField(
            model_name="workspacechange",
            name="kind",
            field=models.CharField(
                choices=[
                    ("merge", "Merge"),
                    ("undo", "Undo"),
                    ("upload", "Upload"),
                    ("delete", "Delete"),
                    ("restore", "Restore"),
                    ("clone", "Clone"),
                    ("session", "session agent's tool call"),
                ],
                max_length=10,
            ),
        ),
        migrations.CreateModel(
            name="HiddenCheck",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("command", models.TextField()),
                (
                    "files",
                    models.JSONField(
                        blank=True, default=dict, help_text="Text by path, laid over the view that it runs on."
                    ),
                ),
                (
                    "result",
                    models.JSONField(
                        blank=True, help_text="Of its latest run after a round, with that `round`.", null=True
                    ),
                ),
                (
                    "goal",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="hidden_checks", to="goals.goal"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Baseline",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("command", models.TextField(blank=True)),
                ("tree", models.CharField(blank=True, max_length=40)),
                ("run", models.JSONField(help_text="A `goals.checks.running.Run`.")),
                (
                    "goal",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="baselines", to="goals.goal"
                    ),
                ),
                (
                    "hidden_check",
                    models.OneToOneField(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="baseline",
                        to="goals.hiddencheck",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Routine",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=goals.models.routines.new_routine_id,
                        editable=False,
                        max_length=32,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("arguments", models.JSONField(help_text="A `GoalInput`, without its hidden checks.")),
                ("hidden_checks", models.JSONField(blank=True, default=list)),
                ("cron", models.CharField(blank=True, max_length=200)),
                ("zone", models.CharField(default="UTC", max_length=64)),
                ("watch", models.BooleanField(default=False)),
                ("enabled", models.BooleanField(default=True)),
                (
                    "stopped_because",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("owner", "Its owner can no longer start goals here. Whoever resumes it takes it over."),
                            ("archived", "It stopped when the board was archived."),
                        ],
                        max_length=10,
                    ),
                ),
                ("next_at", models.DateTimeField(blank=True, db_index=True, null=True)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "board",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="routines", to="cybernetics.board"
                    ),
                ),
                (
                    "owner",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "verbose_name": "routine",
                "ordering": ["created_at", "id"],
            },
        ),
        migrations.CreateModel(
            name="Delivery",
            fields=[
                (
                    "lineage",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="delivery",
                        serialize=False,
                        to="goals.lineage",
                    ),
                ),
                ("branch", models.CharField(max_length=200)),
                (
                    "base",
                    models.CharField(blank=True, help_text="The one whose files are a round's `base`.", max_length=64),
                ),
                (
                    "start",
                    models.CharField(
                        blank=True, help_text="The followed branch's last that the copy has.", max_length=64
                    ),
                ),
                (
                    "tip",
                    models.CharField(
                        blank=True, help_text="Our branch's last: the next commit's parent.", max_length=64
                    ),
                ),
                (
                    "pushed",
                    models.CharField(blank=True, help_text="The last of those that the remote has had.", max_length=64),
                ),
                (
                    "squashed",
                    models.CharField(
                        blank=True, help_text="Ours that was merged, until `start` has that.", max_length=64
                    ),
                ),
                (
                    "incoming",
                    models.JSONField(
                        blank=True, default=dict, help_text="These four, once a merge into the copy is done."
                    ),
                ),
                ("result", models.CharField(blank=True, max_length=64)),
                (
                    "ci_files",
                    models.JSONField(blank=True, default=list, help_text="The CI definitions that it changes."),
                ),
                (
                    "secret_files",
                    models.JSONField(blank=True, default=list, help_text="The files that it puts a known secret in."),
                ),
                (
                    "state",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("pending", "To be pushed"),
                            ("pushed", "Pushed"),
                            ("open", "Open"),
                            ("merged", "Merged"),
                            ("closed", "Closed"),
                            ("failed", "Not delivered"),
                        ],
                        db_index=True,
                        max_length=10,
                    ),
                ),
                ("commit", models.CharField(blank=True, max_length=64)),
                ("error", models.TextField(blank=True)),
                ("changed_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "foreign",
                    models.CharField(
                        blank=True, help_text="Where someone else has moved the branch since.", max_length=64
                    ),
                ),
                (
                    "number",
                    models.PositiveIntegerField(
                        blank=True, help_text="Of its pull request, until that is merged.", null=True
                    ),
                ),
                ("url", models.TextField(blank=True)),
                ("jobs", models.JSONField(blank=True, default=list)),
                ("reviews", models.JSONField(blank=True, default=list)),
                ("handled", models.JSONField(blank=True, default=list, help_text="The feedback that is dealt with.")),
                (
                    "issue",
                    models.PositiveIntegerField(blank=True, help_text="The issue that it was made from.", null=True),
                ),
                (
                    "issue_told",
                    models.CharField(blank=True, help_text="`waiting`, and in the end `outcome`.", max_length=10),
                ),
                (
                    "board",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="deliveries", to="cybernetics.board"
                    ),
                ),
                (
                    "result_round",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="goals.round",
                    ),
                ),
                (
                    "round",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="goals.round",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "deliveries",
                "constraints": [models.UniqueConstraint(fields=("board", "issue"), name="one_goal_per_issue")],
            },
        ),
        migrations.CreateModel(
            name="RoutineRun",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("claim", models.PositiveIntegerField(default=0)),
                ("lease_until", models.DateTimeField(blank=True, null=True)),
                ("stop_requested", models.BooleanField(default=False)),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                ("called_by", models.CharField(blank=True, help_text="Empty if its time had come.", max_length=150)),
                ("note", models.TextField(blank=True)),
                (
                    "outcome",
                    models.CharField(
                        choices=[
                            ("checking", "Checking"),
                            ("passed", "Passed"),
                            ("started", "Started a goal"),
                            ("skipped", "Skipped"),
                            ("failed", "Failed"),
                        ],
                        default="checking",
                        max_length=10,
                    ),
                ),
                (
                    "detail",
                    models.TextField(blank=True, help_text="Why it was skipped or failed, or which check failed."),
                ),
                (
                    "goal",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="goals.goal",
                    ),
                ),
                (
                    "routine",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="runs", to="goals.routine"
                    ),
                ),
            ],
            options={
                "ordering": ["-id"],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("outcome", "checking")), fields=("routine",), name="one_watch_per_routine"
                    )
                ],
            },
        ),
    ]
