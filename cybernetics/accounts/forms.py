from django import forms
from django.contrib.auth.forms import UserCreationForm
from django.utils.translation import gettext_lazy as _
from django.utils.translation import ngettext_lazy

from cybernetics import limits
from cybernetics.access import CONTROLLER, TERMINAL
from cybernetics.models import Role, Token, User


def is_reserved(username: str) -> bool:
    """Whether the audit history shows this name for the server itself."""
    return username.lower() in (CONTROLLER.name, TERMINAL.name)


class RoleForm(forms.Form):
    role = forms.TypedChoiceField(label=_("Role"), choices=Role, coerce=Role, initial=Role.MEMBER)


class InvitationForm(RoleForm):
    days = forms.TypedChoiceField(
        label=_("Lasts for"), coerce=int, initial=7, choices={1: _("1 day"), 7: _("7 days"), 30: _("30 days")}
    )
    note = forms.CharField(label=_("Meant for (optional)"), max_length=limits.NAME, required=False)


class TokenForm(forms.Form):
    name = forms.CharField(label=_("Name"), max_length=limits.NAME)
    kind = forms.ChoiceField(label=_("Kind"), choices=Token.Kind, initial=Token.Kind.AGENT)
    days = forms.TypedChoiceField(
        label=_("Lasts for"),
        choices={7: _("7 days"), 30: _("30 days"), 90: _("90 days"), 365: _("1 year"), "": _("Until it is revoked")},
        initial=90,
        coerce=int,
        required=False,
        empty_value=None,
    )
    organisation = forms.SlugField(label=_("Organisation"))


class NewUserForm(UserCreationForm[User]):
    class Meta(UserCreationForm.Meta):
        model = User

    def clean_username(self) -> str:
        if is_reserved(self.cleaned_data["username"]):
            raise forms.ValidationError(_("The name “%(name)s” is taken.") % {"name": self.cleaned_data["username"]})
        return super().clean_username()


# Django's own Chinese catalogue lacks this message. Naming it here puts it into ours.
ngettext_lazy(
    "This password is too short. It must contain at least %d character.",
    "This password is too short. It must contain at least %d characters.",
)
