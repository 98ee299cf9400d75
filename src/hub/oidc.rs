//! Asking an OpenID Connect provider who a browser's user is.

use std::time::Duration;

use openidconnect::core::{CoreAuthenticationFlow, CoreClient, CoreGenderClaim, CoreProviderMetadata};
use openidconnect::{
    AdditionalClaims, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet, EndpointNotSet,
    EndpointSet, HttpRequest, HttpResponse, IssuerUrl, Nonce, OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier,
    RedirectUrl, Scope, TokenResponse, UserInfoClaims,
};
use serde::{Deserialize, Serialize};

use crate::config::digest;
use crate::error::{Context, Error, Result, causes};
use crate::net::{self, Redirects};

const GOOGLE: &str = "https://accounts.google.com";

type Client =
    CoreClient<EndpointSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointMaybeSet, EndpointMaybeSet>;

/// Google's word for the organisation that an account belongs to.
#[derive(Debug, Serialize, Deserialize)]
struct Hosted {
    hd: Option<String>,
}

impl AdditionalClaims for Hosted {}

pub struct Oidc {
    pub label: String,
    issuer: IssuerUrl,
    client_id: ClientId,
    secret: Option<ClientSecret>,
    /// Addresses, and domains with an `@` before them.
    allowed: Vec<String>,
    /// Whether an address counts where the provider does not say if it has verified it.
    trusts_addresses: bool,
}

/// Each is made from one secret, which only the browser keeps.
fn derived(secret: &str, purpose: &str) -> String {
    digest(format!("{purpose} {secret}").as_bytes())
}

fn refused(cause: impl std::error::Error) -> Error {
    Error::forbidden(format!("The sign-in failed: {}.", causes(&cause)))
        .hint("Try again, or show this to whoever runs the hub.")
}

impl Oidc {
    /// `provider` is `google`, `cloudflare:<team>` or an issuer's URL.
    pub fn new(
        provider: &str,
        client_id: &str,
        secret: Option<&str>,
        allowed: &[String],
        trusts_addresses: bool,
    ) -> Result<Self> {
        let (label, issuer) = match provider.to_lowercase().split_once(':').unwrap_or((&provider.to_lowercase(), "")) {
            ("google", "") => (Some("Google"), GOOGLE.to_owned()),
            ("cloudflare", team) if !team.is_empty() => {
                let team = team.trim_end_matches(".cloudflareaccess.com");
                (
                    Some("Cloudflare Access"),
                    format!("https://{team}.cloudflareaccess.com/cdn-cgi/access/sso/oidc/{client_id}"),
                )
            }
            _ => (None, provider.to_owned()),
        };
        let is_safe = |issuer: &IssuerUrl| issuer.url().scheme() == "https" || net::is_on_this_machine(issuer);
        let issuer = IssuerUrl::new(issuer).ok().filter(is_safe).ok_or_else(|| {
            Error::invalid(format!("`{provider}` is no identity provider."))
                .hint("Give `google`, `cloudflare:<team>`, or an issuer's URL that starts with https://.")
        })?;
        let entries = allowed
            .iter()
            .map(|entry| entry.trim().trim_start_matches('*').to_ascii_lowercase())
            .filter(|it| !it.is_empty());
        Ok(Self {
            trusts_addresses: trusts_addresses || label == Some("Cloudflare Access"),
            label: label.or(issuer.url().host_str()).unwrap_or_default().to_owned(),
            issuer,
            client_id: ClientId::new(client_id.to_owned()),
            secret: secret.map(|secret| ClientSecret::new(secret.to_owned())),
            allowed: entries.map(|entry| if entry.contains('@') { entry } else { format!("@{entry}") }).collect(),
        })
    }

    pub fn admits_anyone(&self) -> bool {
        !self.allowed.is_empty()
    }

    /// Anyone with a mailbox can make a Google account of it, so there a domain also has to be the account's own.
    fn allows(&self, address: &str, organisation: Option<&str>) -> bool {
        let address = address.to_ascii_lowercase();
        let domain = address.rfind('@').map_or("", |at| &address[at..]);
        let is_its_own = *self.issuer != GOOGLE || organisation.is_some();
        self.allowed.iter().any(|entry| *entry == address || (entry == domain && is_its_own))
    }

    fn http(
        &self,
    ) -> Result<impl Fn(HttpRequest) -> futures_util::future::BoxFuture<'static, Result<HttpResponse>> + use<>> {
        let client = net::client(&self.issuer, Duration::from_secs(20), Redirects::SameOrigin)?;
        Ok(move |request: HttpRequest| -> futures_util::future::BoxFuture<'static, _> {
            let (client, doing) = (client.clone(), "reach the identity provider");
            Box::pin(async move {
                let mut response = client.execute(request.try_into().context(doing)?).await.context(doing)?;
                let mut answer = HttpResponse::default();
                (*answer.status_mut(), *answer.headers_mut()) =
                    (response.status(), std::mem::take(response.headers_mut()));
                *answer.body_mut() = response.bytes().await.context(doing)?.into();
                Ok(answer)
            })
        })
    }

    /// Asked anew each time, so that the provider may change its keys.
    async fn client(&self, callback: String) -> Result<Client> {
        let metadata =
            CoreProviderMetadata::discover_async(self.issuer.clone(), &self.http()?).await.map_err(|cause| {
                Error::unreachable(format!("Could not ask {} how to sign in: {}.", self.label, causes(&cause)))
                    .hint("Try again, or have the hub's `--oidc` checked.")
            })?;
        let client = CoreClient::from_provider_metadata(metadata, self.client_id.clone(), self.secret.clone());
        Ok(client.set_redirect_uri(RedirectUrl::new(callback).context("name the hub's address")?))
    }

    /// Where to send the browser that keeps `secret`.
    pub async fn begin(&self, callback: String, secret: &str) -> Result<String> {
        let (state, nonce) = (CsrfToken::new(derived(secret, "state")), Nonce::new(derived(secret, "nonce")));
        let challenge =
            PkceCodeChallenge::from_code_verifier_sha256(&PkceCodeVerifier::new(derived(secret, "verifier")));
        let client = self.client(callback).await?;
        let request = client.authorize_url(CoreAuthenticationFlow::AuthorizationCode, move || state, move || nonce);
        Ok(request.add_scope(Scope::new("email".into())).set_pkce_challenge(challenge).url().0.into())
    }

    /// The user's address, and whether the allow-list has it.
    pub async fn finish(&self, callback: String, secret: &str, state: &str, code: String) -> Result<(String, bool)> {
        if state != derived(secret, "state") {
            return Err(Error::forbidden("That sign-in did not begin in this browser.").hint("Sign in again."));
        }
        let (client, http) = (self.client(callback).await?, self.http()?);
        let exchange = client.exchange_code(AuthorizationCode::new(code)).map_err(refused)?;
        let tokens = exchange
            .set_pkce_verifier(PkceCodeVerifier::new(derived(secret, "verifier")))
            .request_async(&http)
            .await
            .map_err(refused)?;
        let id_token = tokens.id_token().ok_or_else(|| Error::forbidden("The provider sent no ID token."))?;
        let claims =
            id_token.claims(&client.id_token_verifier(), &Nonce::new(derived(secret, "nonce"))).map_err(refused)?;
        let mut found = (claims.email().cloned(), claims.email_verified(), None);
        if found.0.is_none() || *self.issuer == GOOGLE {
            let request =
                client.user_info(tokens.access_token().clone(), Some(claims.subject().clone())).map_err(refused)?;
            let info: UserInfoClaims<Hosted, CoreGenderClaim> = request.request_async(&http).await.map_err(refused)?;
            found = (info.email().cloned(), info.email_verified(), info.additional_claims().hd.clone());
        }
        match found {
            (Some(address), is_verified, organisation) if is_verified.unwrap_or(self.trusts_addresses) => {
                Ok((address.to_string(), self.allows(&address, organisation.as_deref())))
            }
            _ => Err(Error::forbidden(format!("{} does not vouch for your address.", self.label))
                .hint("Verify it there. For a provider that never says so, the hub has `--trust-addresses`.")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_allow_list_takes_whole_addresses_and_whole_domains() {
        let allowed = ["Example.com ", "*@example.net", "one@example.org"].map(str::to_owned);
        let provider = |name| Oidc::new(name, "id", None, &allowed, false).unwrap();
        let (cloudflare, google) = (provider("cloudflare:team"), provider("Google"));
        assert_eq!(*cloudflare.issuer, "https://team.cloudflareaccess.com/cdn-cgi/access/sso/oidc/id");
        for address in ["A@example.com", "b@example.net", "one@example.org"] {
            assert!(cloudflare.allows(address, None), "{address}");
        }
        for address in
            ["a@notexample.com", "a@sub.example.com", "a@example.com.test", "someone@example.org", "example.com"]
        {
            assert!(!cloudflare.allows(address, None), "{address}");
        }
        assert!(google.allows("a@example.com", Some("example.com")) && google.allows("one@example.org", None));
        assert!(!google.allows("a@example.com", None));
        assert!(Oidc::new("http://id.example.com", "id", None, &[], false).is_err());
    }
}
