from allauth.account import views as allauth
from django.urls import path
from django.views.generic import RedirectView

from cybernetics.accounts import signing_in

urlpatterns = [
    path("accounts/login/", allauth.LoginView.as_view(template_name="accounts/sign_in.html"), name="account_login"),
    path("accounts/logout/", allauth.LogoutView.as_view(template_name="accounts/sign_out.html"), name="account_logout"),
    path("accounts/link/<key>/", signing_in.open_link, name="sign_in_link"),
    # These become pages of their own in the next commit.
    path("account/", RedirectView.as_view(url="/"), name="account"),
    path("orgs/<slug:slug>/", RedirectView.as_view(url="/"), name="organisation"),
    path("orgs/<slug:slug>/usage/", RedirectView.as_view(url="/"), name="usage"),
    path("orgs/<slug:slug>/audit/", RedirectView.as_view(url="/"), name="audit"),
    path("boards/<board_id>/archive/", RedirectView.as_view(url="/"), name="board_archive"),
]
