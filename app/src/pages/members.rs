//! The organization's people, their roles and their invitations.

use gatehouse_services::access::{Invitation, InvitationInput, Member, MemberInput, Right, Role};
use leptos::prelude::*;

use crate::components::*;
use crate::web::{Acted, Done, Href, Next, Result, Visit, word};

const COLUMNS: &[Column] =
    &[Column("Email", "lead wide"), Column("Name", ""), Column("Role", "status"), Column("Joined", "time")];
pub const ROLES: [(Role, &str); 4] = [
    (Role::Viewer, "Viewer: sees the configuration, calls and costs"),
    (Role::Analyst, "Analyst: also reads the audit log and arguments"),
    (Role::Operator, "Operator: also acts as agents, runs plans and halts"),
    (Role::Admin, "Admin: also changes everything"),
];

pub async fn act(visit: Visit) -> Acted {
    let (house, caller, organization, sent) = (&visit.house, &visit.caller, visit.organization()?, &visit.sent);
    match (visit.verb(), sent.id("invitation")?) {
        ("member.invite", _) => {
            let input =
                InvitationInput { email: sent.text("email"), role: sent.choice("role")?.unwrap_or(Role::Viewer) };
            let link = house.invite(caller, organization, input).await?.url;
            Next::instead(
                (shown_once(&link, "link"), aside("Gatehouse sends no mail: pass it on yourself.")).into_any(),
            )
        }
        ("invitation.delete", Some(id)) => {
            house.delete::<Invitation>(caller, organization, id).await?;
            visit.done(Done::Revoked)
        }
        ("member.save", _) => {
            let input = MemberInput { email: None, role: sent.choice("role")? };
            visit.saved(visit.save::<Member>(Some(visit.open_id()?), input).await?.id)
        }
        ("member.reset", _) => {
            let member = house.get::<Member>(caller, organization, visit.open_id()?).await?;
            Next::instead(shown_once(&house.sign_in_link(caller, Some(&member.user.email)).await?, "link"))
        }
        ("member.delete", _) => {
            let is_leaving =
                visit.open::<Member>().await?.is_some_and(|member| member.user.id == visit.account.user.id);
            let next = visit.delete_open::<Member>().await?;
            Ok(if is_leaving { Next::Go(Href::to("/")) } else { next })
        }
        _ => Next::unknown(),
    }
}

pub async fn show(visit: Visit) -> Result {
    let (mut members, may_manage) = (visit.in_organization::<Member>().await?, visit.may(Right::ManageAccess));
    members.sort_by(|one, other| one.user.email.cmp(&other.user.email));
    let invitations = if may_manage { visit.in_organization::<Invitation>().await? } else { Vec::new() };
    let panel = match visit.open::<Member>().await? {
        Some(member) => Some(panel(&visit, &member)),
        None => (may_manage && visit.query.has("new")).then(|| {
            let form = visit.form("member.invite").text("Email", "email", "").required().select(
                "Role",
                "role",
                variants(ROLES),
                word(Role::Viewer),
            );
            visit.panel("Invite someone", views![form.submit("Make the link")])
        }),
    };
    let rows = members.iter().map(|member| {
        Row::opening(
            &visit,
            member.id,
            views![
                text(&member.user.email),
                text_or_dash(Some(name(member))),
                format!("{:?}", member.role),
                moment(member.created_at)
            ],
        )
    });
    let invited = invitations.iter().map(|invitation| {
        let terms = view! { <p class="footnote">{format!("As {}, until ", invitation.role)}{moment(invitation.expires_at)}</p> };
        let revoke = visit.form("invitation.delete").hidden("invitation", invitation.id).button("Revoke");
        view! { <div>{text(&invitation.email)}{terms}</div>{revoke} }.into_any()
    });
    let invited = (!invitations.is_empty())
        .then(|| group("sheet readable", views![section("Invited", views![bullets(invited)])]));
    visit
        .page(Destination::Members)
        .tool(may_manage.then(|| new_link(visit.creating("invitation"), "Invite")))
        .panel(panel)
        .show((table("Members", COLUMNS, rows), invited))
}

fn name(Member { user, .. }: &Member) -> String {
    format!("{} {}", user.first_name, user.last_name).trim().into()
}

fn panel(visit: &Visit, member: &Member) -> AnyView {
    let superuser = if member.user.is_superuser { ", and the installation's superuser" } else { "" };
    let facts = FactList::default()
        .text("Name", name(member))
        .text("Role", format!("{:?}{superuser}", member.role))
        .with("Joined", moment(member.created_at));
    let controls = visit.may(Right::ManageAccess).then(|| {
        let reset = (visit.caller.is_superuser() && !member.user.is_superuser).then(|| {
            visit
                .form("member.reset")
                .confirm("Reset the password", "Clears their password, and makes a link that signs them in once.")
        });
        let remove =
            visit.form("member.delete").confirm("Remove", "They lose their access to this organization at once.");
        (
            visit.form("member.save").select("Role", "role", variants(ROLES), word(member.role)).submit("Save"),
            group("actions", views![reset, remove]),
        )
    });
    visit.panel(&member.user.email, views![facts.show(), controls])
}
