//! A Secret that the API server has encrypted.

use ring::aead::{AES_256_GCM, Aad, LessSafeKey, NONCE_LEN, Nonce, UnboundKey};

use super::*;

fn decrypting(plane: &ControlPlane, secret: &[u8]) -> Etcd {
    let cipher = LessSafeKey::new(UnboundKey::new(&AES_256_GCM, secret).unwrap());
    let codec = Codec::default().decrypt(move |key, value| {
        let sealed = value.strip_prefix(b"k8s:enc:aesgcm:v1:k1:").ok_or("no such key")?;
        let (nonce, sealed) = sealed.split_first_chunk::<NONCE_LEN>().ok_or("too short")?;
        let (nonce, mut sealed) = (Nonce::assume_unique_for_key(*nonce), sealed.to_vec());
        let plain = cipher.open_in_place(nonce, Aad::from(key), &mut sealed);
        plain.map(|plain| plain.to_vec()).map_err(|_| "the wrong key")
    });
    Etcd::builder([plane.etcd().url()]).codec(codec).build().unwrap()
}

#[tokio::test]
async fn an_encrypted_secret_is_read_only_with_its_key() {
    let plane = encrypting_plane().await;
    let (admin, secrets) = (plane.admin(), built_in("secrets").with_namespace("vault"));
    admin.namespace("vault").await;
    let secret = json!({ "metadata": { "name": "db" }, "stringData": { "password": "hunter2" } });
    let created = admin.create(&path_of(&secrets), secret).await;

    for (etcd, cause) in [
        (etcd_of(plane), "it is encrypted (aesgcm)"),
        (decrypting(plane, &[0; 32]), "it cannot be decrypted (aesgcm): the wrong key"),
    ] {
        let failure = stored(&etcd, select(&secrets)).await.unwrap_err();
        assert_eq!(failure.kind(), FailureKind::Unreadable);
        assert!(failure.message().contains("/registry/secrets/vault/db"), "{failure}");
        assert!(failure.message().contains(cause), "{failure}");
    }

    let (objects, _) = stored(&decrypting(plane, SECRETS_KEY), select(&secrets)).await.unwrap();
    let [secret] = &objects[..] else { panic!("{objects:?}") };
    assert_eq!(json_of(secret), created);
}
