pub fn spoiled(_: super::Move, r: f64, _: &super::tree::Tree, _: &super::tree::Tree) -> f64 {
    r
}
