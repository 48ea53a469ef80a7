// Written by leveret-codegen. Do not edit.
// From amqp0-9-1.stripped.extended.xml (BSD licence, see NOTICE), SHA-256
//   1eeea0eb7e4eacb9716b160fc1d09aff2a33021f6f64541cc9215b8fef0b32fa
// and extensions.xml, SHA-256
//   ac713a70cb67258da3af254b15fd4f8d1436a1bc4bbd870b5d6262a7768539a6

use crate::ReplyCode;

impl ReplyCode {
    /// 200, `reply-success`.
    pub const REPLY_SUCCESS: Self = Self(200);
    /// 311, `content-too-large`.
    pub const CONTENT_TOO_LARGE: Self = Self(311);
    /// 312, `no-route`.
    pub const NO_ROUTE: Self = Self(312);
    /// 313, `no-consumers`.
    pub const NO_CONSUMERS: Self = Self(313);
    /// 320, `connection-forced`.
    pub const CONNECTION_FORCED: Self = Self(320);
    /// 402, `invalid-path`.
    pub const INVALID_PATH: Self = Self(402);
    /// 403, `access-refused`.
    pub const ACCESS_REFUSED: Self = Self(403);
    /// 404, `not-found`.
    pub const NOT_FOUND: Self = Self(404);
    /// 405, `resource-locked`.
    pub const RESOURCE_LOCKED: Self = Self(405);
    /// 406, `precondition-failed`.
    pub const PRECONDITION_FAILED: Self = Self(406);
    /// 501, `frame-error`.
    pub const FRAME_ERROR: Self = Self(501);
    /// 502, `syntax-error`.
    pub const SYNTAX_ERROR: Self = Self(502);
    /// 503, `command-invalid`.
    pub const COMMAND_INVALID: Self = Self(503);
    /// 504, `channel-error`.
    pub const CHANNEL_ERROR: Self = Self(504);
    /// 505, `unexpected-frame`.
    pub const UNEXPECTED_FRAME: Self = Self(505);
    /// 506, `resource-error`.
    pub const RESOURCE_ERROR: Self = Self(506);
    /// 530, `not-allowed`.
    pub const NOT_ALLOWED: Self = Self(530);
    /// 540, `not-implemented`.
    pub const NOT_IMPLEMENTED: Self = Self(540);
    /// 541, `internal-error`.
    pub const INTERNAL_ERROR: Self = Self(541);
    /// The name of a code that the protocol defines, such as `NOT_FOUND`.
    pub fn name(self) -> Option<&'static str> {
        Some(
            match self.0 {
                200 => "REPLY_SUCCESS",
                311 => "CONTENT_TOO_LARGE",
                312 => "NO_ROUTE",
                313 => "NO_CONSUMERS",
                320 => "CONNECTION_FORCED",
                402 => "INVALID_PATH",
                403 => "ACCESS_REFUSED",
                404 => "NOT_FOUND",
                405 => "RESOURCE_LOCKED",
                406 => "PRECONDITION_FAILED",
                501 => "FRAME_ERROR",
                502 => "SYNTAX_ERROR",
                503 => "COMMAND_INVALID",
                504 => "CHANNEL_ERROR",
                505 => "UNEXPECTED_FRAME",
                506 => "RESOURCE_ERROR",
                530 => "NOT_ALLOWED",
                540 => "NOT_IMPLEMENTED",
                541 => "INTERNAL_ERROR",
                _ => return None,
            },
        )
    }
}
