import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("cybernetics", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Environment",
            fields=[
                (
                    "board",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.CASCADE,
                        primary_key=True,
                        related_name="environment",
                        serialize=False,
                        to="cybernetics.board",
                    ),
                ),
                ("read_paths", models.JSONField(blank=True, default=list, verbose_name="read-only paths")),
                ("setup_command", models.TextField(blank=True, verbose_name="set-up command")),
                ("network", models.BooleanField(default=False, verbose_name="standing network access")),
            ],
            options={
                "verbose_name": "environment",
                "verbose_name_plural": "environments",
            },
        ),
        migrations.CreateModel(
            name="McpServer",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=24, verbose_name="name")),
                ("url", models.CharField(blank=True, max_length=1000, verbose_name="URL")),
                ("allow_private", models.BooleanField(default=False, verbose_name="may be a private address")),
                ("command", models.CharField(blank=True, max_length=2000, verbose_name="command")),
                ("key_name", models.CharField(blank=True, max_length=100, verbose_name="key's name")),
                ("encrypted_key", models.TextField(blank=True, editable=False)),
                ("timeout_seconds", models.PositiveIntegerField(default=120, verbose_name="seconds for a call")),
                ("enabled", models.BooleanField(default=True, verbose_name="enabled")),
                ("problem", models.TextField(blank=True, editable=False, verbose_name="problem")),
                (
                    "refreshed_at",
                    models.DateTimeField(blank=True, editable=False, null=True, verbose_name="tools listed"),
                ),
                (
                    "organisation",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="mcp_servers",
                        to="cybernetics.organisation",
                        verbose_name="organisation",
                    ),
                ),
            ],
            options={
                "verbose_name": "MCP server",
                "verbose_name_plural": "MCP servers",
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="McpTool",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=64, verbose_name="name")),
                ("remote_name", models.TextField()),
                ("description", models.TextField(blank=True, verbose_name="description")),
                ("schema", models.JSONField(verbose_name="schema")),
                ("claims_read_only", models.BooleanField(default=False, verbose_name="the server calls it read-only")),
                (
                    "policy",
                    models.CharField(
                        choices=[("allow", "Allow"), ("ask", "Ask"), ("deny", "Deny")],
                        default="ask",
                        max_length=5,
                        verbose_name="policy",
                    ),
                ),
                ("read_only", models.BooleanField(default=False, verbose_name="read-only")),
                (
                    "server",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="tools",
                        to="gate.mcpserver",
                        verbose_name="MCP server",
                    ),
                ),
            ],
            options={
                "verbose_name": "MCP tool",
                "verbose_name_plural": "MCP tools",
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Variable",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("name", models.CharField(max_length=128, verbose_name="name")),
                ("plain_value", models.TextField(blank=True, verbose_name="value")),
                ("encrypted_key", models.TextField(blank=True, editable=False)),
                (
                    "board",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="variables", to="cybernetics.board"
                    ),
                ),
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
                "verbose_name": "variable",
                "verbose_name_plural": "variables",
                "ordering": ["name"],
            },
        ),
        migrations.AddConstraint(
            model_name="mcpserver",
            constraint=models.UniqueConstraint(fields=("organisation", "name"), name="mcp_server_named_once"),
        ),
        migrations.AddConstraint(
            model_name="mcptool",
            constraint=models.UniqueConstraint(fields=("server", "name"), name="mcp_tool_named_once"),
        ),
        migrations.AddConstraint(
            model_name="variable",
            constraint=models.UniqueConstraint(fields=("board", "name"), name="variable_named_once"),
        ),
    ]
