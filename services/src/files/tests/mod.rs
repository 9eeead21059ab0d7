mod clients;
mod configuration;
mod secrets;

use super::ConnectionSpec;

fn variables(name: &str) -> Option<String> {
    let value = match name {
        "HOME" | "PWD" => "/home/ada",
        "PORT" => "8080",
        "EMPTY" => "",
        "CRM_TOKEN" => "hunter2-hunter2",
        "DATABASE" => "postgresql://ada:hunter2@db/app",
        "NESTED" => "${HOME} ${secret:x}",
        "YAML" => "a\"]\n#: {",
        "DOLLAR" => "5$",
        _ => return None,
    };
    Some(value.into())
}

/// A connection as it would arrive through REST, with nothing expanded.
fn connection(yaml: &str) -> ConnectionSpec {
    serde_saphyr::from_str(yaml).unwrap()
}

/// `Debug` hides a connection's values, so tests compare this.
fn json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).unwrap()
}
