/// What a queue holds for its consumers, whatever is published to it.
///
/// A queue's name overrides the broker's default: `orders.size-100.count-5000` holds 5,000 messages
/// of 100 bytes. Its consumers share them, nothing is requeued, and deleting it fills it again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::Args)]
pub struct Supply {
    /// The length of each body, up to 128 MiB
    #[arg(long, value_name = "BYTES", default_value_t = Self::default().size)]
    #[arg(value_parser = clap::value_parser!(u32).range(..=i64::from(Self::MAX_SIZE)))]
    pub size: u32,

    /// How many messages each queue holds, if not endlessly many
    #[arg(long)]
    pub count: Option<u64>,
}

impl Supply {
    const MAX_SIZE: u32 = 128 << 20;

    /// The name of a queue that holds `count` messages of `size` bytes.
    pub fn queue_name(prefix: &str, size: usize, count: usize) -> String {
        format!("{prefix}.size-{size}.count-{count}")
    }

    /// The supply of the queue called `name`, unless its size or count is not a usable number.
    pub(crate) fn for_queue(mut self, name: &str) -> Option<Self> {
        for part in name.split('.') {
            match part.split_once('-') {
                Some(("size", size)) => self.size = size.parse().ok()?,
                Some(("count", count)) => self.count = Some(count.parse().ok()?),
                _ => {}
            }
        }
        (self.size <= Self::MAX_SIZE).then_some(self)
    }

    /// Takes up to `wanted` messages, and says how many that was.
    pub(crate) fn take(&mut self, wanted: usize) -> usize {
        let Some(left) = &mut self.count else { return wanted };
        let taken = (*left).min(wanted as u64);
        *left -= taken;
        taken as usize
    }
}

impl Default for Supply {
    /// Endless messages of 1 KiB.
    fn default() -> Self {
        Self { size: 1024, count: None }
    }
}
