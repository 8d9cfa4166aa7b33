"""Only these of allauth's views are routed, so there is no sign-up, and nothing that needs e-mail."""

from allauth.account import views as allauth
from allauth.socialaccount.providers.openid_connect import views as oidc
from django.urls import path

from cybernetics.accounts import members, own, sign_in

urlpatterns = [
    path("accounts/login/", sign_in.SignInView.as_view(), name="account_login"),
    path("accounts/logout/", allauth.LogoutView.as_view(template_name="accounts/sign_out.html"), name="account_logout"),
    path(
        "accounts/inactive/",
        allauth.AccountInactiveView.as_view(template_name="accounts/inactive.html"),
        name="account_inactive",
    ),
    path("accounts/link/<key>/", sign_in.open_link, name="sign_in_link"),
    path("accounts/oidc/<slug:provider_id>/login/", sign_in.go_to_provider, name="openid_connect_login"),
    path("accounts/oidc/<slug:provider_id>/login/callback/", oidc.callback, name="openid_connect_callback"),
    path("account/", own.account, name="account"),
    path("account/password/", own.change_password, name="account_password"),
    path("account/unlink/", own.unlink_identity, name="account_unlink"),
    path("account/tokens/<int:token_id>/revoke/", own.revoke_token, name="token_revoke"),
    path("invitations/<key>/", sign_in.invitation, name="invitation"),
    path("orgs/<slug:slug>/", members.overview, name="organisation"),
    path("orgs/<slug:slug>/members/<int:user_id>/role/", members.change_role, name="member_role"),
    path("orgs/<slug:slug>/members/<int:user_id>/remove/", members.remove, name="member_remove"),
    path(
        "orgs/<slug:slug>/invitations/<int:invitation_id>/revoke/", members.revoke_invitation, name="invitation_revoke"
    ),
]
