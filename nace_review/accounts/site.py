from django.contrib.admin.apps import AdminConfig


class RoleAdminConfig(AdminConfig):
    default_site = "nace_review.accounts.adminsite.RoleAdminSite"
