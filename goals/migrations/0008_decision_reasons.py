from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("goals", "0007_moved_branches"),
    ]

    operations = [
        migrations.AddField(model_name="proposal", name="decision_reason", field=models.TextField(blank=True)),
    ]
