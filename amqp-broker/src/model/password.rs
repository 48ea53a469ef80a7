//! A user's password, as it was given or as RabbitMQ stores it.

use leveret_codec::Secret;

#[derive(Clone, Debug)]
pub(crate) enum Password {
    Plain(Secret),
    #[cfg(feature = "management")]
    Hashed(PasswordHash),
}

impl Password {
    pub(crate) fn plain(password: &str) -> Self {
        Self::Plain(Secret::new(password.to_owned()))
    }

    pub(super) fn is(&self, offered: &[u8]) -> bool {
        match self {
            Self::Plain(password) => password.expose() == offered,
            #[cfg(feature = "management")]
            Self::Hashed(hash) => hash.is_of(offered),
        }
    }
}

#[cfg(feature = "management")]
pub(crate) use self::hashed::{Hashing, PasswordHash};

#[cfg(feature = "management")]
mod hashed {
    use leveret_codec::Secret;
    use md5::Md5;
    use sha2::{Digest, Sha256, Sha512};

    use super::Password;

    const SALT_BYTES: usize = 4;

    #[derive(Clone, Debug)]
    pub(crate) struct PasswordHash {
        pub(crate) hashing: Hashing,
        /// A salt, and then the digest of that and the password. No password fits an empty one.
        pub(crate) bytes: Secret,
    }

    #[derive(Clone, Copy, Debug, Default)]
    pub(crate) enum Hashing {
        #[default]
        Sha256,
        Sha512,
        Md5,
    }

    impl Password {
        /// A plain one is salted from the name of its `user`, so that every export is the same.
        pub(crate) fn hash(&self, user: &str) -> PasswordHash {
            match self {
                Self::Hashed(hash) => hash.clone(),
                Self::Plain(password) => {
                    let (hashing, salt) = (Hashing::default(), Sha256::digest(user));
                    let bytes = hashing.salted(&salt[..SALT_BYTES], password.expose());
                    PasswordHash { hashing, bytes: Secret::new(bytes) }
                }
            }
        }
    }

    impl PasswordHash {
        pub(super) fn is_of(&self, password: &[u8]) -> bool {
            let bytes = self.bytes.expose();
            bytes.get(..SALT_BYTES).is_some_and(|salt| self.hashing.salted(salt, password) == bytes)
        }
    }

    impl Hashing {
        pub(crate) fn parse(name: &str) -> Option<Self> {
            [Self::Sha256, Self::Sha512, Self::Md5].into_iter().find(|it| it.name() == name)
        }

        pub(crate) fn name(self) -> &'static str {
            match self {
                Self::Sha256 => "rabbit_password_hashing_sha256",
                Self::Sha512 => "rabbit_password_hashing_sha512",
                Self::Md5 => "rabbit_password_hashing_md5",
            }
        }

        fn salted(self, salt: &[u8], password: &[u8]) -> Vec<u8> {
            let input = [salt, password].concat();
            match self {
                Self::Sha256 => [salt, &Sha256::digest(input)].concat(),
                Self::Sha512 => [salt, &Sha512::digest(input)].concat(),
                Self::Md5 => [salt, &Md5::digest(input)].concat(),
            }
        }
    }
}
