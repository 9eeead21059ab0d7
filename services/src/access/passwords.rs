//! Argon2id, and the throttle on guessing.

use std::sync::Arc;
use std::time::{Duration, Instant};

use argon2::{Argon2, PasswordHasher, PasswordVerifier};
use parking_lot::Mutex;
use secrecy::{ExposeSecret, SecretString};
use tokio::sync::Semaphore;

use crate::{Error, Result};

const LENGTHS: std::ops::RangeInclusive<usize> = 8..=1024;
const ATTEMPTS: u32 = 5;
const ATTEMPTS_WINDOW: Duration = Duration::from_secs(60);

pub struct Passwords {
    /// A hash takes 19 MiB and a core, which a flood of sign-ins must not take from the calls.
    hashing: Arc<Semaphore>,
    attempts: Mutex<std::collections::HashMap<String, (Instant, u32)>>,
}

impl Default for Passwords {
    fn default() -> Self {
        Self { hashing: Arc::new(Semaphore::new(1)), attempts: Mutex::default() }
    }
}

impl Passwords {
    pub async fn hash(&self, password: SecretString) -> Result<String> {
        if !LENGTHS.contains(&password.expose_secret().chars().count()) {
            return Err(Error::invalid(
                "password",
                format!("must have {} to {} characters", LENGTHS.start(), LENGTHS.end()),
            ));
        }
        let hash = self.work(move || Argon2::default().hash_password(password.expose_secret().as_bytes())).await?;
        hash.map(|hash| hash.to_string()).map_err(Error::internal)
    }

    /// Takes as long, and is throttled alike, for an address that has no account.
    pub async fn verify(&self, email: &str, password: SecretString, hash: Option<String>) -> Result<bool> {
        self.count_attempt(email)?;
        let is_right = self.work(move || {
            let password = password.expose_secret().as_bytes();
            match hash {
                Some(hash) => Argon2::default().verify_password(password, hash.as_str()).is_ok(),
                None => std::hint::black_box(Argon2::default().hash_password(password)).is_ok_and(|_| false),
            }
        });
        let is_right = is_right.await?;
        if is_right {
            self.attempts.lock().remove(email);
        }
        Ok(is_right)
    }

    /// Counted before the hash, so that parallel guesses gain nothing.
    fn count_attempt(&self, email: &str) -> Result<()> {
        let mut attempts = self.attempts.lock();
        attempts.retain(|_, (first, _)| first.elapsed() < ATTEMPTS_WINDOW);
        let (first, count) = attempts.entry(email.into()).or_insert((Instant::now(), 0));
        *count += 1;
        if *count > ATTEMPTS {
            let seconds = ATTEMPTS_WINDOW.saturating_sub(first.elapsed()).as_secs() + 1;
            return Err(Error::Throttled {
                message: format!("too many wrong passwords; try again in {seconds} s"),
                seconds,
            });
        }
        Ok(())
    }

    async fn work<T: Send + 'static>(&self, work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
        let turn = self.hashing.clone().acquire_owned().await.map_err(Error::internal)?;
        tokio::task::spawn_blocking(move || (work(), turn).0).await.map_err(Error::internal)
    }
}
