//! Publishes a draft as a new version, after a diff against the version that runs now.

use super::plan_edit::PlanText;
use super::review::check_seal;
use super::{Draft, Preview, refusal};
use crate::access::{Caller, Right};
use crate::ids::{EnvironmentId, OrganizationId, PlanVersionId};
use crate::plans::{PlanSource, Published};
use crate::secrets::hex_digest;
use crate::{Error, Gatehouse, Result, diff};

pub struct Publication {
    pub preview: Preview,
    pub version: String,
    /// The version that runs now. Publishing it again is the way back.
    pub replaces: PlanVersionId,
    environment: EnvironmentId,
    source: String,
}

impl Gatehouse {
    /// With no `version`, it is the next minor one. The seal leaves the version out, so that one can be chosen last.
    pub async fn preview_publication(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        draft: &Draft,
        version: Option<&str>,
    ) -> Result<Publication> {
        let snapshot = self.authorize(caller, organization, Right::ChangeConfiguration).await?;
        let (base, mut text) = draft.replay(&snapshot)?;
        let (environment, name) = (base.row.environment_id, &base.row.name);
        let latest = snapshot.versions_of(environment, name).next().unwrap_or(base);
        let (running, old) = (&latest.plan.version, PlanText::read(&latest.row.source)?.source());
        if text.source() == old {
            return Err(refusal("this is the latest version as it stands, so there is nothing to publish"));
        }
        let seal = hex_digest(format!("{} {}", latest.row.id, text.source()));
        let version = match version.map(|version| semver::Version::parse(version.trim())) {
            None => semver::Version::new(running.major, running.minor.saturating_add(1), 0),
            Some(Ok(version)) if version.cmp_precedence(running).is_gt() => version,
            Some(_) => {
                return Err(Error::invalid(
                    "version",
                    format!("give a semantic version that is higher than {running}"),
                ));
            }
        };
        text.front.set("", "version", version.to_string().into())?;
        let source = text.source();
        let checked = self.check_in(&snapshot, environment, &PlanText::read(&source)?.plan);
        let redactor = &snapshot.catalog.redactor;
        if let Some(problem) = checked.errors.first() {
            return Err(refusal(format!("the plan cannot be published yet: {}", redactor.text(&problem.message))));
        }
        let is_behind = latest.row.id != base.row.id;
        let behind = is_behind
            .then(|| format!("This starts from {}, and replaces {running}, which runs now.", base.plan.version));
        let advice = checked.advice.iter().map(|problem| redactor.text(&format!("Advice: {problem}")).into_owned());
        let file = format!("{name}.agents.md");
        let preview = Preview {
            summary: format!("Publish {name}"),
            diff: diff::unified([file.as_str(); 2], &redactor.text(&old), &redactor.text(&source), 3),
            notes: behind.into_iter().chain(advice).collect(),
            seal,
            ..Preview::default()
        };
        Ok(Publication { preview, version: version.to_string(), replaces: latest.row.id, environment, source })
    }

    /// `seal` is that of the preview which the person saw.
    pub async fn publish_draft(
        &self,
        caller: &Caller,
        organization: OrganizationId,
        publication: Publication,
        seal: &str,
    ) -> Result<Published> {
        check_seal(&publication.preview.seal, seal)?;
        let input = PlanSource { source: publication.source, environment: Some(publication.environment.to_string()) };
        self.publish_plan(caller, organization, input).await
    }
}
