//! Random policies, decided by the engine and by a model that shares no code with it. The model spells out
//! the tools that each pattern matches, and knows one bound and one expression.

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use rand::{RngExt, SeedableRng};

use super::*;

const TOOLS: [&str; 4] = ["db/read", "db/drop", "fs/read", "fs/write"];
const PATTERNS: [(&str, &[&str]); 8] = [
    ("*", &TOOLS),
    ("db/*", &["db/read", "db/drop"]),
    ("*/read", &["db/read", "fs/read"]),
    ("*r*e*", &["db/read", "fs/read", "fs/write"]),
    ("read", &["db/read", "fs/read"]),
    ("drop", &["db/drop"]),
    ("db/drop", &["db/drop"]),
    ("fs__write", &["fs/write"]),
];
const CALLERS: [&str; 5] = ["one", "two", "ann", "olaf", "key"];
const BOUND_TO: [&[&str]; 9] =
    [&[], &[], &[], &[], &["one"], &["one", "two"], &["ann"], &["operator"], &["two", "ann"]];

#[derive(Debug)]
struct ModelRule {
    env: Option<&'static str>,
    bound_to: &'static [&'static str],
    effect: Effect,
    pattern: (&'static str, &'static [&'static str]),
    only_reads: bool,
    /// `args: {a: {maximum: 5}}`
    bounds_a: bool,
    /// `when: args.b > 5`
    tests_b: bool,
}

#[derive(Debug)]
struct ModelCall {
    who: &'static str,
    tool: &'static str,
    a: Option<i32>,
    b: Option<i32>,
}

fn model(rules: &[ModelRule], call: &ModelCall) -> Effect {
    let is_agent = ["one", "two"].contains(&call.who);
    let is_operator = ["olaf", "key"].contains(&call.who);
    let is_bound = |rule: &ModelRule| rule.bound_to.contains(&if is_operator { "operator" } else { call.who });
    let covering = rules.iter().filter(|rule| {
        rule.env != Some("prod")
            && rule.pattern.1.contains(&call.tool)
            && (!rule.only_reads || call.tool.ends_with("read"))
    });
    let a_fits = |rule: &ModelRule, if_missing| !rule.bounds_a || call.a.map_or(if_missing, |a| a <= 5);
    let b_fits = |rule: &ModelRule, if_missing| !rule.tests_b || call.b.map_or(if_missing, |b| b > 5);
    let is_set_aside = |rule: &ModelRule| {
        covering.clone().any(|other| {
            (rule.env, other.env) == (None, Some("dev"))
                && other.bound_to.is_empty()
                && matches!((other.effect, rule.effect), (Allow, Approve | Deny) | (Approve, Deny))
                && (!other.pattern.0.contains('*') || other.pattern.0 == rule.pattern.0)
                && a_fits(other, false)
                && b_fits(other, false)
        })
    };
    let fired: Vec<_> = covering
        .clone()
        .filter(|rule| is_bound(rule) || (rule.bound_to.is_empty() && (is_agent || rule.effect != Allow)))
        .filter(|rule| a_fits(rule, rule.effect != Allow) && b_fits(rule, true))
        .collect();
    let fails = |rule: &ModelRule| rule.tests_b && call.b.is_none();
    let stands = |effect| fired.iter().any(|rule| (rule.effect == effect || fails(rule)) && !is_set_aside(rule));
    let grants =
        |effect| fired.iter().any(|rule| rule.effect == effect && !fails(rule) && (is_agent || is_bound(rule)));
    if stands(Deny) || !(grants(Allow) || grants(Approve)) {
        Deny
    } else if stands(Approve) || !grants(Allow) {
        Approve
    } else {
        Allow
    }
}

fn random_rule(random: &mut StdRng) -> ModelRule {
    ModelRule {
        env: *[None, None, Some("dev"), Some("dev"), Some("prod")].choose(random).unwrap(),
        bound_to: BOUND_TO.choose(random).unwrap(),
        effect: *[Allow, Allow, Approve, Deny].choose(random).unwrap(),
        pattern: *PATTERNS.choose(random).unwrap(),
        only_reads: random.random_bool(0.1),
        bounds_a: random.random_bool(0.25),
        tests_b: random.random_bool(0.15),
    }
}

fn to_policy(number: usize, rule: &ModelRule) -> Policy {
    let mut spec = RuleSpec::new(rule.effect, rule.pattern.0);
    spec.class.extend(rule.only_reads.then_some(ToolClass::Read));
    spec.args
        .extend(rule.bounds_a.then(|| ("a".into(), ArgumentRule { maximum: Some(5.into()), ..Default::default() })));
    spec.when = rule.tests_b.then(|| "args.b > 5".into());
    let bindings = rule.bound_to.iter().map(|name| match *name {
        "operator" => Binding::Role(Role::Operator),
        "ann" => Binding::User(UserId(id(name))),
        _ => Binding::Agent(AgentId(id(name))),
    });
    Policy {
        place: None,
        environment: rule.env.map(|name| EnvironmentId(id(name))),
        bindings: bindings.collect(),
        rules: vec![Rule::compile(RuleId::generate(), &format!("p{number}"), &spec).unwrap()],
    }
}

#[test]
fn the_engine_agrees_with_the_model_in_any_order() {
    let random = &mut StdRng::seed_from_u64(7);
    let mut effects = BTreeMap::new();
    let (mut overridden, mut hidden) = (0, 0);
    for _ in 0..500 {
        let rules: Vec<_> = (0..random.random_range(1..14)).map(|_| random_rule(random)).collect();
        let mut policies: Vec<_> = rules.iter().enumerate().map(|(number, rule)| to_policy(number, rule)).collect();
        let set = PolicySet::new(policies.clone()).unwrap();
        policies.shuffle(random);
        let shuffled = PolicySet::new(policies).unwrap();
        let overrides = set.overrides();
        assert_eq!(overrides, shuffled.overrides());

        for (who, tool) in CALLERS.into_iter().flat_map(|who| TOOLS.map(|tool| (who, tool))) {
            let [a, b] = [(); 2].map(|()| *[None, Some(1), Some(5), Some(6), Some(9)].choose(random).unwrap());
            let call = ModelCall { who, tool, a, b };
            let members = [("a", a), ("b", b)].into_iter().filter_map(|(name, value)| Some((name, value?)));
            let json = serde_json::to_string(&members.collect::<BTreeMap<_, _>>()).unwrap();

            let decision = decide(&set, who, tool, &json);
            assert_eq!(decision.effect, model(&rules, &call), "{call:?} {:?} {rules:#?}", decision.reason);
            let in_full = |it: &Decision| {
                let ids = |rules: &[_]| rules.iter().map(|rule: &std::sync::Arc<Rule>| rule.id).collect::<Vec<_>>();
                (it.effect, ids(it.rule.as_slice()), it.reason.clone(), ids(&it.set_aside))
            };
            assert_eq!(in_full(&decision), in_full(&decide(&shuffled, who, tool, &json)));
            for rule in &decision.set_aside {
                assert!(overrides.iter().any(|it| it.sets_aside == rule.label), "{} is not announced", rule.label);
            }
            let is_listed = rules_for(&set, tool).listing(caller(who)).is_ok();
            assert!(is_listed || decision.effect == Deny, "{call:?} {rules:#?}");

            *effects.entry(decision.effect).or_insert(0) += 1;
            overridden += usize::from(!decision.set_aside.is_empty() && decision.effect != Deny);
            hidden += usize::from(!is_listed);
        }
    }
    assert!(effects.len() == 3 && effects.values().all(|count| *count > 500), "{effects:?}");
    assert!(overridden > 50 && hidden > 500, "{overridden} overridden, {hidden} hidden");
}
