from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from cybernetics.access import Actor
from cybernetics.actions.providers import RATES, add_price, remove_price, update_price
from cybernetics.models import ModelPrice
from cybernetics.web.admin_base import ActionAdmin, ActionForm


class PriceForm(ActionForm):
    class Meta:
        help_texts = {
            "model": _("As provider/model, exactly as the settings name it."),
            "cache_read": _("For input that the provider reads from its cache. Blank: the input price."),
            "cache_write": _("For input that the provider writes to its cache. Blank: the input price."),
        }


@admin.register(ModelPrice)
class PriceAdmin(ActionAdmin):
    form = PriceForm
    fieldsets = [
        (None, {"fields": ["organisation", "model"]}),
        (
            _("US dollars per million tokens"),
            {
                "fields": RATES,
                "description": _(
                    "A price here wins over the bundled list. A money budget needs one for every model that the list "
                    "lacks; enter 0 for a model that costs nothing."
                ),
            },
        ),
    ]
    list_display = ["model", *RATES, "organisation"]
    search_fields = ["model"]

    def get_readonly_fields(self, request: HttpRequest, obj: Any = None) -> list[str]:
        return ["organisation", "model"] if obj else []

    def create(self, values: dict[str, Any], *, actor: Actor) -> ModelPrice:
        return add_price(**values, actor=actor)

    def update(self, price: ModelPrice, changes: dict[str, Any], *, actor: Actor) -> None:
        update_price(price, **changes, actor=actor)

    def remove(self, price: ModelPrice, *, actor: Actor) -> None:
        remove_price(price, actor=actor)
