import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import goals.models.goals


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("cybernetics", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Conversation",
            fields=[
                ("claim", models.PositiveIntegerField(default=0)),
                ("lease_until", models.DateTimeField(blank=True, null=True)),
                ("stop_requested", models.BooleanField(default=False)),
                (
                    "board",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        primary_key=True,
                        related_name="conversation",
                        serialize=False,
                        to="cybernetics.board",
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[("idle", "Idle"), ("queued", "Queued"), ("running", "Running")],
                        db_index=True,
                        default="idle",
                        max_length=10,
                    ),
                ),
                ("queued_at", models.DateTimeField(blank=True, null=True)),
                ("unprompted_starts", models.PositiveIntegerField(default=0, help_text="Since a person last wrote.")),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="AgentRun",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "agent",
                    models.CharField(
                        choices=[
                            ("session", "Session agent"),
                            ("task", "Task agent"),
                            ("verify", "Verifier"),
                            ("triage", "Triage"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[("open", "Open"), ("done", "Done"), ("failed", "Failed"), ("stopped", "Stopped")],
                        default="open",
                        max_length=10,
                    ),
                ),
                ("model", models.CharField(blank=True, max_length=265)),
                (
                    "activity",
                    models.CharField(blank=True, help_text="Its current step, in a few words.", max_length=200),
                ),
                ("output", models.JSONField(blank=True, help_text="Its result, as the model gave it.", null=True)),
                ("requests", models.PositiveIntegerField(default=0)),
                ("input_tokens", models.PositiveBigIntegerField(default=0)),
                ("output_tokens", models.PositiveBigIntegerField(default=0)),
                ("cache_read_tokens", models.PositiveBigIntegerField(default=0)),
                ("usd", models.FloatField(default=0)),
                ("unpriced_requests", models.PositiveIntegerField(default=0)),
                (
                    "seconds",
                    models.FloatField(default=0, help_text="Spent in model calls and tools; waiting does not count."),
                ),
                ("started_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("finished_at", models.DateTimeField(blank=True, null=True)),
                (
                    "board",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="runs",
                        to="cybernetics.board",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Lineage",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("holds_turn", models.BooleanField(default=False)),
                ("isolated", models.BooleanField(default=False)),
                (
                    "copy",
                    models.CharField(
                        blank=True, help_text="The name of its unmerged copy, once there is one.", max_length=64
                    ),
                ),
                (
                    "copy_base",
                    models.CharField(blank=True, help_text="The snapshot that the copy started from.", max_length=140),
                ),
                (
                    "rounds_counted",
                    models.PositiveIntegerField(default=0, help_text="Toward maxRounds, since a person last answered."),
                ),
                ("budget_tokens", models.PositiveBigIntegerField(blank=True, null=True)),
                ("budget_usd", models.FloatField(blank=True, null=True)),
                ("budget_minutes", models.FloatField(blank=True, null=True)),
                (
                    "board",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="lineages", to="cybernetics.board"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Goal",
            fields=[
                (
                    "id",
                    models.CharField(
                        default=goals.models.goals.new_goal_id,
                        editable=False,
                        max_length=64,
                        primary_key=True,
                        serialize=False,
                    ),
                ),
                ("title", models.CharField(max_length=200, verbose_name="title")),
                ("objective", models.TextField(verbose_name="objective")),
                (
                    "first_brief",
                    models.TextField(blank=True, help_text="The brief that the verifier measures against."),
                ),
                ("checks", models.JSONField(blank=True, default=list, verbose_name="checks")),
                ("protect", models.JSONField(blank=True, default=list, verbose_name="protected paths")),
                ("subgoal", models.TextField(verbose_name="subgoal")),
                ("brief", models.TextField(blank=True, verbose_name="brief")),
                ("role", models.CharField(default="default", max_length=64, verbose_name="role")),
                (
                    "depth",
                    models.CharField(
                        choices=[("full", "Full"), ("quick", "Quick")],
                        default="full",
                        max_length=10,
                        verbose_name="depth",
                    ),
                ),
                (
                    "executor",
                    models.CharField(
                        choices=[("ephemeral", "Ephemeral"), ("persistent", "Persistent")],
                        default="ephemeral",
                        max_length=10,
                        verbose_name="executor",
                    ),
                ),
                ("member_name", models.CharField(blank=True, max_length=100)),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("pending", "Pending"),
                            ("running", "Running"),
                            ("paused", "Paused"),
                            ("failed", "Failed"),
                            ("met", "Met"),
                            ("confirmed", "Confirmed"),
                            ("cancelled", "Cancelled"),
                            ("superseded", "Superseded"),
                        ],
                        default="pending",
                        max_length=12,
                        verbose_name="status",
                    ),
                ),
                (
                    "finished",
                    models.GeneratedField(
                        db_persist=True,
                        expression=models.ExpressionWrapper(
                            models.Q(("status__in", ["met", "confirmed", "cancelled", "superseded"])),
                            models.BooleanField(),
                        ),
                        output_field=models.BooleanField(),
                    ),
                ),
                (
                    "pause_reason",
                    models.CharField(
                        blank=True,
                        choices=[
                            ("budget", "Out of budget"),
                            ("failed", "The round could not finish"),
                            ("goal-questionable", "The goal itself is in question"),
                            ("met", "Waits for confirmation"),
                            ("human-input", "Has a question"),
                            ("stalled", "Going in circles"),
                            ("round-cap", "Out of rounds"),
                            ("stepped", "Ran its one round"),
                        ],
                        max_length=20,
                        verbose_name="pause reason",
                    ),
                ),
                ("pause_note", models.TextField(blank=True, verbose_name="pause note")),
                ("round_number", models.PositiveIntegerField(default=0, verbose_name="round")),
                (
                    "driven_at_round",
                    models.PositiveIntegerField(default=1, help_text="Where roundsPerSubgoal counts from."),
                ),
                (
                    "answered_at_round",
                    models.PositiveIntegerField(default=1, help_text="Where the stall history starts."),
                ),
                ("baseline", models.JSONField(blank=True, help_text="The checks' results before any work.", null=True)),
                ("changed_files", models.BooleanField(default=False)),
                (
                    "origin",
                    models.CharField(
                        blank=True, help_text="The deferred item or imported goal it came from.", max_length=200
                    ),
                ),
                ("imported", models.BooleanField(default=False)),
                (
                    "imported_summary",
                    models.TextField(blank=True, help_text="What its rounds had done before it was imported."),
                ),
                ("created_by", models.CharField(max_length=150, verbose_name="started by")),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, verbose_name="created")),
                ("updated_at", models.DateTimeField(default=django.utils.timezone.now, verbose_name="updated")),
                ("confirmed_by", models.CharField(blank=True, max_length=150, verbose_name="confirmed by")),
                ("confirmed_at", models.DateTimeField(blank=True, null=True)),
                ("confirmed_snapshot", models.CharField(blank=True, max_length=140)),
                (
                    "board",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="goals",
                        to="cybernetics.board",
                        verbose_name="board",
                    ),
                ),
                (
                    "parent",
                    models.OneToOneField(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="successor",
                        to="goals.goal",
                        verbose_name="revised from",
                    ),
                ),
                (
                    "lineage",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="goals", to="goals.lineage"
                    ),
                ),
            ],
            options={
                "verbose_name": "goal",
                "verbose_name_plural": "goals",
                "ordering": ["finished", "-updated_at", "id"],
            },
        ),
        migrations.CreateModel(
            name="Focus",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("driven_at", models.DateTimeField()),
                (
                    "user",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="+", to=settings.AUTH_USER_MODEL
                    ),
                ),
                (
                    "lineage",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="focuses", to="goals.lineage"
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Amendment",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("author", models.CharField(max_length=150)),
                ("question", models.TextField(blank=True)),
                ("text", models.TextField()),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "goal",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="amendments", to="goals.goal"
                    ),
                ),
                (
                    "lineage",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="amendments", to="goals.lineage"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Message",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("person", "Person"),
                            ("agent", "Agent"),
                            ("question", "Question"),
                            ("notice", "Notice"),
                            ("command", "Command"),
                            ("status", "Status"),
                            ("error", "Error"),
                        ],
                        max_length=10,
                    ),
                ),
                ("text", models.TextField()),
                ("options", models.JSONField(blank=True, default=list, help_text="Answers that a question offers.")),
                (
                    "attachments",
                    models.JSONField(blank=True, default=list, help_text="Paths under the board's attachments."),
                ),
                (
                    "waiting",
                    models.BooleanField(
                        default=False, help_text="For the session agent to read, or a question's answer."
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "author",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "board",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="messages",
                        to="cybernetics.board",
                    ),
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
                    "run",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="messages",
                        to="goals.agentrun",
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Proposal",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("arguments", models.JSONField(help_text="The goal tool's arguments, with the reason.")),
                ("changes", models.JSONField(help_text="By field: its value before and after.")),
                ("cause", models.CharField(help_text="Why it needs a person.", max_length=200)),
                ("proposed_by", models.CharField(max_length=150)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("waiting", "Waiting"),
                            ("accepted", "Accepted"),
                            ("declined", "Declined"),
                            ("lapsed", "Lapsed"),
                        ],
                        default="waiting",
                        max_length=10,
                    ),
                ),
                ("decided_by", models.CharField(blank=True, max_length=150)),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "board",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="proposals", to="cybernetics.board"
                    ),
                ),
                (
                    "goal",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="proposals", to="goals.goal"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Revision",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("reason", models.TextField(verbose_name="reason")),
                (
                    "changes",
                    models.JSONField(
                        blank=True,
                        default=dict,
                        help_text="By field: its value before and after.",
                        verbose_name="changes",
                    ),
                ),
                ("abort", models.JSONField(blank=True, null=True, verbose_name="aborted round")),
                ("made_by", models.CharField(max_length=150, verbose_name="made by")),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, verbose_name="created")),
                (
                    "message",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="revisions",
                        to="goals.message",
                    ),
                ),
                (
                    "previous",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="revision_out",
                        to="goals.goal",
                        verbose_name="revised from",
                    ),
                ),
                (
                    "successor",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="revision_in",
                        to="goals.goal",
                        verbose_name="superseded by",
                    ),
                ),
            ],
            options={
                "verbose_name": "revision",
                "verbose_name_plural": "revisions",
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="Round",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("claim", models.PositiveIntegerField(default=0)),
                ("lease_until", models.DateTimeField(blank=True, null=True)),
                ("stop_requested", models.BooleanField(default=False)),
                ("number", models.PositiveIntegerField(verbose_name="round")),
                (
                    "kind",
                    models.CharField(
                        choices=[("work", "Work"), ("recheck", "Measures again"), ("resolve", "Resolves a conflict")],
                        default="work",
                        max_length=10,
                    ),
                ),
                (
                    "single",
                    models.BooleanField(default=False, help_text="The goal rests after it, even if it could continue."),
                ),
                (
                    "in_terminal",
                    models.BooleanField(default=False, help_text="A terminal `run` does the work, not a worker."),
                ),
                ("subgoal", models.TextField(verbose_name="subgoal")),
                ("brief", models.TextField(blank=True, verbose_name="brief")),
                ("role", models.CharField(max_length=64, verbose_name="role")),
                (
                    "depth",
                    models.CharField(
                        choices=[("full", "Full"), ("quick", "Quick")], max_length=10, verbose_name="depth"
                    ),
                ),
                (
                    "executor",
                    models.CharField(
                        choices=[("ephemeral", "Ephemeral"), ("persistent", "Persistent")],
                        max_length=10,
                        verbose_name="executor",
                    ),
                ),
                ("member_name", models.CharField(blank=True, max_length=100)),
                (
                    "brief_changes",
                    models.JSONField(blank=True, default=list, help_text="What a persistent teammate was told."),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("blocked", "Waits for its turn"),
                            ("queued", "Queued"),
                            ("running", "Running"),
                            ("waiting", "Waits for an approval"),
                            ("suspended", "Suspended"),
                            ("settled", "Settled"),
                        ],
                        default="blocked",
                        max_length=10,
                        verbose_name="state",
                    ),
                ),
                (
                    "stage",
                    models.CharField(
                        choices=[
                            ("prepare", "Preparing"),
                            ("task", "Working"),
                            ("checks", "Running the checks"),
                            ("verify", "Verifying"),
                            ("triage", "Sorting what is left"),
                        ],
                        default="prepare",
                        max_length=10,
                    ),
                ),
                ("waits_for", models.CharField(blank=True, max_length=300)),
                (
                    "conflicts",
                    models.JSONField(
                        blank=True, help_text="The paths that a resolve round had to reconcile.", null=True
                    ),
                ),
                (
                    "progress",
                    models.JSONField(blank=True, default=dict, help_text="What a stage needs to go on after a crash."),
                ),
                ("copy", models.CharField(blank=True, help_text="The isolated copy that it worked in.", max_length=64)),
                (
                    "at_work",
                    models.BooleanField(default=False, help_text="Files may have changed that are not yet measured."),
                ),
                ("guard", models.CharField(blank=True, max_length=140)),
                ("before", models.CharField(blank=True, max_length=140)),
                ("after", models.CharField(blank=True, max_length=140)),
                ("diff", models.JSONField(blank=True, null=True)),
                ("patch", models.TextField(blank=True)),
                (
                    "base",
                    models.CharField(
                        blank=True, help_text="The files without any of the lineage's work.", max_length=140
                    ),
                ),
                (
                    "goal_diff",
                    models.JSONField(
                        blank=True, help_text="From `base`, with its patch, if that is not `before`.", null=True
                    ),
                ),
                (
                    "restored",
                    models.JSONField(blank=True, default=list, help_text="Protected paths that were put back."),
                ),
                ("warnings", models.JSONField(blank=True, default=list)),
                ("report", models.JSONField(blank=True, null=True, verbose_name="report")),
                ("artifacts", models.JSONField(blank=True, default=list)),
                ("checks", models.JSONField(blank=True, default=list, verbose_name="checks")),
                ("verdict", models.JSONField(blank=True, null=True, verbose_name="verdict")),
                ("triage", models.JSONField(blank=True, null=True, verbose_name="triage")),
                ("fallbacks", models.JSONField(blank=True, default=list, verbose_name="fallbacks")),
                ("failed", models.TextField(blank=True, verbose_name="failure")),
                ("decision", models.JSONField(blank=True, null=True, verbose_name="decision")),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now, verbose_name="created")),
                ("queued_at", models.DateTimeField(blank=True, null=True)),
                ("started_at", models.DateTimeField(blank=True, null=True, verbose_name="started")),
                ("settled_at", models.DateTimeField(blank=True, null=True, verbose_name="settled")),
                (
                    "board",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="rounds",
                        to="cybernetics.board",
                        verbose_name="board",
                    ),
                ),
                (
                    "goal",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="rounds",
                        to="goals.goal",
                        verbose_name="goal",
                    ),
                ),
            ],
            options={
                "verbose_name": "round",
                "verbose_name_plural": "rounds",
                "ordering": ["id"],
            },
        ),
        migrations.AddField(
            model_name="agentrun",
            name="round",
            field=models.ForeignKey(
                blank=True,
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="runs",
                to="goals.round",
            ),
        ),
        migrations.CreateModel(
            name="Step",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("user", "User"),
                            ("reply", "Reply"),
                            ("started", "Started"),
                            ("result", "Result"),
                            ("cleared", "Cleared"),
                            ("summary", "Summary"),
                        ],
                        max_length=10,
                    ),
                ),
                ("format", models.PositiveSmallIntegerField(default=1)),
                ("data", models.JSONField()),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "run",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="steps", to="goals.agentrun"
                    ),
                ),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.CreateModel(
            name="WorkspaceChange",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("claim", models.PositiveIntegerField(default=0)),
                ("lease_until", models.DateTimeField(blank=True, null=True)),
                ("stop_requested", models.BooleanField(default=False)),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("merge", "Merge"),
                            ("undo", "Undo"),
                            ("upload", "Upload"),
                            ("clone", "Clone"),
                            ("session", "session agent's tool call"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[("pending", "Pending"), ("done", "Done"), ("failed", "Failed")],
                        db_index=True,
                        default="pending",
                        max_length=10,
                    ),
                ),
                (
                    "copy",
                    models.CharField(
                        blank=True, help_text="The isolated copy that it writes to, if any.", max_length=64
                    ),
                ),
                ("current", models.CharField(blank=True, max_length=140)),
                ("target", models.CharField(blank=True, max_length=140)),
                ("warnings", models.JSONField(blank=True, default=list)),
                (
                    "made_by",
                    models.JSONField(
                        help_text="The actor's kind and name, for the event that a sweep may have to write."
                    ),
                ),
                ("created_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "board",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT, related_name="changes", to="cybernetics.board"
                    ),
                ),
                (
                    "goal",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="changes",
                        to="goals.goal",
                    ),
                ),
                (
                    "round",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="undos",
                        to="goals.round",
                    ),
                ),
            ],
        ),
        migrations.AddConstraint(
            model_name="lineage",
            constraint=models.UniqueConstraint(
                condition=models.Q(("holds_turn", True)), fields=("board",), name="one_turn_per_board"
            ),
        ),
        migrations.AddIndex(
            model_name="goal",
            index=models.Index(fields=["board", "finished", "-updated_at", "id"], name="goal_in_list_order"),
        ),
        migrations.AddIndex(
            model_name="goal",
            index=models.Index(fields=["board", "status", "-updated_at", "id"], name="goal_by_status"),
        ),
        migrations.AddIndex(
            model_name="focus",
            index=models.Index(fields=["user", "-driven_at"], name="focus_by_time"),
        ),
        migrations.AddConstraint(
            model_name="focus",
            constraint=models.UniqueConstraint(fields=("user", "lineage"), name="one_focus_per_lineage"),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(fields=["board", "id"], name="message_by_board"),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(condition=models.Q(("waiting", True)), fields=["board", "kind"], name="message_waiting"),
        ),
        migrations.AddIndex(
            model_name="round",
            index=models.Index(fields=["board", "state"], name="round_by_board"),
        ),
        migrations.AddIndex(
            model_name="round",
            index=models.Index(fields=["state", "id"], name="round_by_state"),
        ),
        migrations.AddConstraint(
            model_name="round",
            constraint=models.UniqueConstraint(fields=("goal", "number"), name="round_numbered_once"),
        ),
        migrations.AddConstraint(
            model_name="round",
            constraint=models.UniqueConstraint(
                condition=models.Q(("state", "settled"), _negated=True), fields=("goal",), name="one_open_round"
            ),
        ),
        migrations.AddIndex(
            model_name="agentrun",
            index=models.Index(fields=["board", "agent", "id"], name="run_by_agent"),
        ),
        migrations.AddIndex(
            model_name="agentrun",
            index=models.Index(fields=["board", "started_at"], name="run_by_time"),
        ),
        migrations.AddConstraint(
            model_name="agentrun",
            constraint=models.UniqueConstraint(fields=("round", "agent"), name="one_run_per_agent"),
        ),
        migrations.AddConstraint(
            model_name="workspacechange",
            constraint=models.UniqueConstraint(
                condition=models.Q(("state", "pending")), fields=("board", "copy"), name="one_change_per_folder"
            ),
        ),
    ]
